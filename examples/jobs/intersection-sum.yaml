# About how much did the people who saw an advert spend at the shop? Neither learns who they are.
# With a dealer, it runs by KKRT.
kind: intersection-sum
parties: {publisher: views, shop: orders, dealer: null}
epsilon: 1
sql:
  publisher: SELECT customer FROM views
  shop: SELECT amount FROM orders
values_from: shop
column: amount

# Synthetic data. The 2,000 shared customers spent 198,000.
try:
  datasets:
    views:
      rows: {views: SELECT range AS customer FROM range(5000)}
      tables:
        views: {person: customer}
    orders:
      rows:
        orders: SELECT 3000 + range % 4000 AS customer, range % 100 AS amount FROM range(8000)
      tables:
        orders:
          person: customer
          columns:
            amount: {type: integer, bounds: [0, 100]}
