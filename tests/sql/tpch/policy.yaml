# TPC-H's tables with the customer as the person. Bounds and values are the specification's.
customer:
  person: c_custkey
  max_rows: 1
  columns:
    c_name: {type: text}
    c_address: {type: text}
    c_phone: {type: text}
    c_comment: {type: text}
    c_nationkey: {type: integer, bounds: [0, 24]}
    c_acctbal: {type: numeric, bounds: [-1000, 10000]}
    c_mktsegment: {type: text, values: [AUTOMOBILE, BUILDING, FURNITURE, HOUSEHOLD, MACHINERY]}
orders:
  person: o_custkey
  max_rows: 100
  columns:
    o_orderstatus: {type: text, values: [F, O, P]}
    o_totalprice: {type: numeric, bounds: [0, 600000]}
    o_orderdate: {type: date, bounds: [1992-01-01, 1998-12-31]}
    o_orderpriority: {type: text, values: [1-URGENT, 2-HIGH, 3-MEDIUM, 4-NOT SPECIFIED, 5-LOW]}
    o_shippriority: {type: integer, values: [0]}
    o_comment: {type: text}
lineitem:
  person_through: {column: l_orderkey, table: orders, key: o_orderkey}
  max_rows: 700
  columns:
    l_partkey: {type: integer}
    l_suppkey: {type: integer}
    l_quantity: {type: numeric, bounds: [1, 50]}
    l_extendedprice: {type: numeric, bounds: [0, 105000]}
    l_discount: {type: numeric, bounds: [0, 0.1]}
    l_tax: {type: numeric, bounds: [0, 0.08]}
    l_returnflag: {type: text, values: [A, N, R]}
    l_linestatus: {type: text, values: [F, O]}
    l_shipdate: {type: date, bounds: [1992-01-01, 1998-12-31]}
    l_commitdate: {type: date, bounds: [1992-01-01, 1998-12-31]}
    l_receiptdate: {type: date, bounds: [1992-01-01, 1998-12-31]}
    l_shipinstruct: {type: text, values: [COLLECT COD, DELIVER IN PERSON, NONE, TAKE BACK RETURN]}
    l_shipmode: {type: text, values: [AIR, FOB, MAIL, RAIL, REG AIR, SHIP, TRUCK]}
part: {public: true}
partsupp: {public: true}
supplier: {public: true}
nation: {public: true}
region: {public: true}
