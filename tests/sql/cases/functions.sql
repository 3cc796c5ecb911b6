-- free: numbers
SELECT 7 / 2, -7 / 2, 7 % -3, 7 / 2.0, 0.1 + 0.2 = 0.3, round(2.675, 2), round(1250, -2), trunc(-2.79, 1), 5.5 % 2,
       2 ^ 10, log(1000), log(2, 8), sign(-3), abs(-3), div(7, 2), ceil(-1.5), 1.005::numeric(6, 2), exp(1), mod(9, 4)

-- free: text
SELECT substring('hello', -1, 3), substr('hello', 2), left('hello', -2), right('hello', 2), trim('  a '), trim(LEADING 'x' FROM 'xax'),
       position('l' IN 'hello'), replace('aXb', 'X', '--'), split_part('a,b', ',', 2), lpad('7', 3, '0'), rpad('abc', 2),
       concat('a', NULL, 1), 'a' || NULL, 'abc'::varchar(2), length('åß'), upper('åb'), E'a\\b', $$it's$$, starts_with('ab', 'a')

-- free: patterns
SELECT 'a.c' LIKE 'a_c', 'abc' LIKE 'a.c', 'a%' LIKE 'a\%', 'a%' LIKE 'a!%' ESCAPE '!', 'ÅB' ILIKE 'åb', E'a\nb' LIKE 'a%b',
       'ab' NOT LIKE '%', 'A12' ~ '^[A-C]\d{2}$', 'a' !~* 'A', NULL LIKE 'a', '' LIKE '', 'a' NOT LIKE 'b' ESCAPE '!'

-- free: times
SELECT date '2024-01-31' + interval '1 month', date '2024-03-01' - 1, date '2024-03-01' - date '2024-01-01',
       timestamp '2024-01-01 10:00' - interval '1 year 2 days 03:04:05', timestamp '2024-01-02' - timestamp '2024-01-01 12:00',
       timestamptz '2024-06-01 12:00+02', timestamp '2024-06-01 12:00' AT TIME ZONE 'Europe/Oslo', to_timestamp(86400.5),
       extract(second FROM timestamp '2024-01-01 00:00:01.5'), extract(dow FROM date '2024-06-02'), make_date(2024, 2, 29),
       date_bin('15 minutes', timestamp '2024-01-01 10:44', '2001-01-01'), to_char(timestamp '2024-03-05 07:08:09', 'DD/MM/YY HH24:MI:SS Dy MON'),
       to_date('05.03.2024', 'DD.MM.YYYY'), date '2024-01-01' + 3 * interval '1 month', interval '90 min' > '1 hour', (timestamp '2024-01-01')::text

-- free: logic with NULL
SELECT NULL AND false, NULL OR true, 1 IN (2, NULL), 1 NOT IN (2, NULL), NULL::bool IS NOT TRUE, 1 IS DISTINCT FROM NULL,
       least(1, NULL), nullif(1, 1), 2 BETWEEN SYMMETRIC 3 AND 1, 1 = ANY (ARRAY[1, 2]), 1 <> ALL (ARRAY[2]), (1, 2) IN ((1, 2)),
       CASE 1 WHEN 2 THEN 'a' END, 1 = 2 IS NULL

-- ordered: NULLs sort as the greatest
SELECT nullif(region, 'east') AS r, count(*) FROM visits GROUP BY 1 ORDER BY r DESC

-- free: series
SELECT * FROM generate_series(10, 1, -4) a, generate_series(timestamp '2024-01-15', '2024-04-15', '1 month') b, generate_series(0.1, 0.3, 0.1) c

-- free: no rows, with their columns
SELECT * FROM visits LIMIT 0

-- answer: the same functions on private rows
SELECT count(*) FILTER (WHERE diagnosis ILIKE 'a_1%'), count(*) FILTER (WHERE diagnosis ~* '^[bc]0'),
       count(*) FILTER (WHERE substr(diagnosis, 2) = lpad((age % 10)::text, 2, '0')),
       count(*) FILTER (WHERE visited_at + age * interval '1 day' > '2025-06-01'),
       count(*) FILTER (WHERE make_date(2024, 2, 1) < visited_at::date - age::int),
       count(*) FILTER (WHERE region < 'North' OR lower(diagnosis) = 'a00'), count(*) FILTER (WHERE cost::int = round(cost::numeric))
FROM visits

-- gives [[0, 0, 0, 0]]: division by zero is NULL
SELECT count(age / (age - age)), count(cost / (cost - cost)), count(age % (age - age)), count(1.5 % (age - age)) FROM visits

-- gives [[0, 0, 0, 0]]: overflow is NULL
SELECT count((age + 2) * 9223372036854775807), count(cost * 1e99 * 1e99 * 1e99 * 1e99), count(exp(cost + 999)), count((cost * 1e30)::bigint) FROM visits

-- gives [[0]]: the one integer division that overflows is NULL
SELECT count((age - age - 9223372036854775807 - 1) / (age - age - 1)) FROM visits

-- gives [[0, 0]]: underflow is zero
SELECT count(nullif(cost * 1e-99 * 1e-99 * 1e-99 * 1e-99, 0)), count(nullif(power(1e-9 * cost, 500), 0)) FROM visits

-- gives [[0, 0, 0, 0]]: values outside a function's domain give NULL
SELECT count(sqrt(-cost)), count(ln(age - age)), count(power(-cost, 0.5)), count(substr(diagnosis, 1, -1 - age)) FROM visits

-- gives [[0, 0, 20000]]: a bad cast is NULL
SELECT count(diagnosis::int), count(diagnosis::float), count((age::text || 'e1')::float) FROM visits

-- gives [[0, 0, 0]]: a time out of range is NULL
SELECT count(visited_at + (age + 1) * interval '99999 years'), count(to_timestamp(cost * 1e20)), count(make_date(2024, 2, age + 30)) FROM visits

-- gives [[null, null, null]]: NaN and infinity are NULL
SELECT 'NaN'::float, 'Infinity'::float, 1 / 0

-- refused is not one of the listed functions: sleeping
SELECT count(*) FROM visits WHERE pg_sleep(1) IS NULL

-- refused is not one of the listed functions: randomness
SELECT count(*) FROM visits WHERE random() < 0.5

-- refused Did you mean coalesce(): a misspelt function
SELECT sum(coalese(cost, 0)) FROM visits

-- refused Did you mean `cost`: a misspelt column
SELECT sum(costs) FROM visits

-- refused There is no table: the source's catalog
SELECT count(*) FROM pg_catalog.pg_class

-- refused The one function that gives rows: a file
SELECT * FROM read_csv('visits.csv')

-- refused must be a constant: a pattern from a row
SELECT count(*) FROM visits WHERE 'A00' LIKE diagnosis

-- refused not supported in a regular expression: a back reference
SELECT count(*) FROM visits WHERE diagnosis ~ '(a*)*\1'

-- refused cannot be evaluated: a pattern that does not compile
SELECT count(*) FROM visits WHERE CASE WHEN patient_id = 7 THEN diagnosis ~ '(' END

-- refused cannot end the pattern: a dangling escape
SELECT count(*) FROM visits WHERE diagnosis LIKE 'A\'

-- refused cannot be evaluated: an unknown zone
SELECT count(*) FROM visits WHERE CASE WHEN patient_id = 7 THEN visited_at AT TIME ZONE 'Mars/Base' > now() END

-- refused not a valid timestamp: an unclear date
SELECT count(*) FROM visits WHERE visited_at > '01/02/2024'

-- refused cannot mix text with integer: a comparison across types
SELECT count(*) FROM visits WHERE region = 1

-- refused is not supported: sampling
SELECT count(*) FROM visits TABLESAMPLE SYSTEM (10)

-- refused is not supported: locking
SELECT count(*) FROM visits FOR UPDATE

-- refused is not supported: writing
SELECT count(*) INTO copied FROM visits

-- refused one SELECT statement at a time: two statements
SELECT 1; DROP TABLE visits

-- refused Only SELECT is answered: a deletion
DELETE FROM visits

-- refused syntax error on line 2: a typing mistake
SELECT count(*)
FROM visits WHERE (age >

-- refused rows at most: a long series
SELECT count(*) FROM generate_series(1, 1000000000000)

-- answer: infinite and huge constants still compare
SELECT count(*) FILTER (WHERE cost < 'infinity'), count(*) FILTER (WHERE cost > -1e200), count(*) FILTER (WHERE age < 1e200) FROM visits

-- free: a real constant is rounded as a real column is
SELECT 0.3::real::float8 > 0.3

-- refused not a pattern: substring with a regular expression
SELECT count(*) FROM visits WHERE substring(diagnosis FROM '1') = '1'

-- refused Only a difference of two times: days of an interval of hours
SELECT count(*) FROM visits WHERE extract(day FROM interval '1 hour' * age) = 0

-- refused not a valid numeric: an exponent past all reason
SELECT 1e999999999999999999999
