-- Each statement runs here and on PostgreSQL, and must give the same names, types and rows.
-- A case marked "shape" has rows that rightly differ, so only its columns are compared.
-- The first cases use the constructs with which Grafana, Metabase and drivers discover a schema.

-- case: the major version
SELECT current_setting('server_version_num')::int / 10000 AS major;
-- case: an extension that is not there
SELECT extname, extversion FROM pg_extension WHERE extname LIKE 'time%';
-- case: the search path, walked by subscript
SELECT quote_ident(table_name) AS "table",
  table_schema = ANY (
    SELECT CASE trim(path[step]) WHEN '"$user"' THEN user ELSE trim(path[step]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
         generate_series(array_lower(path, 1), array_upper(path, 1)) AS step) AS is_found
FROM information_schema.tables WHERE table_name IN ('visits', 'schemata') ORDER BY is_found;
-- case: the columns of a table given by its qualified name
SELECT column_name, data_type FROM information_schema.columns, parse_ident('public.visits') parts
WHERE array_length(parts, 1) = 2 AND table_schema = parts[1] AND table_name = (parts)[2]
ORDER BY ordinal_position;
-- case: everything quoted, even the schema of the catalogs
SELECT "t"."relname" AS "table-name", "s"."relid" IS NOT NULL AS "listed?",
  NULLIF("s"."n_live_tup", "s"."n_live_tup")
FROM "pg_catalog"."pg_class" AS "t" LEFT JOIN "pg_stat_user_tables" AS "s" ON "s"."relid" = "t"."oid"
WHERE "t"."relnamespace" = 'public'::regnamespace AND "t"."relkind" = 'r'::char
ORDER BY "table-name" ASC;
-- case: key words as aliases
WITH rights AS (
  SELECT tablename AS table, NULL AS role, false AS insert, false AS update, false AS delete,
    has_any_column_privilege(current_user, tablename::text, 'select') AS select
  FROM pg_tables WHERE schemaname = 'public' AND has_schema_privilege(schemaname, 'usage'))
SELECT rights.* FROM rights ORDER BY 1;
-- case: a table's OID from its name, row by row
SELECT column_name, constraint_name,
  col_description(CAST(CAST(format('%I.%I', table_schema, table_name) AS REGCLASS) AS OID), 99)
FROM information_schema.columns
LEFT JOIN information_schema.key_column_usage USING (table_schema, table_name, column_name)
WHERE table_name = 'patients'
UNION ALL SELECT matviewname, NULL, NULL FROM pg_matviews ORDER BY 1;
-- case: there are no keys or enums
SELECT conname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
WHERE connamespace = 2200 OR atttypid IN (SELECT DISTINCT enumtypid FROM pg_enum);
-- case: an array is known by its functions
SELECT typname, typinput = 'pg_catalog.array_in'::regproc, coalesce(proname = 'array_recv', false)
FROM pg_type LEFT JOIN pg_proc ON pg_proc.oid = typreceive
WHERE typname IN ('int8', '_int8') ORDER BY 1;
-- case: all that is said of a table's columns
SELECT attname, atttypid, attstattarget, attlen, attnum, attndims, atttypmod, attbyval, attalign,
  attstorage, attcompression, attnotnull, atthasdef, attidentity, attislocal, attcollation, attacl
FROM pg_attribute WHERE attrelid = 'visits'::regclass AND attnum > 0 ORDER BY attnum;
-- case: and in information_schema
SELECT table_name, column_name, column_default, is_nullable, data_type, character_maximum_length,
  character_octet_length, numeric_precision, numeric_precision_radix, numeric_scale,
  datetime_precision, udt_name, dtd_identifier, is_generated
FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, ordinal_position;
-- case: the catalogs describe themselves
SELECT attrelid::regclass, attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid IN ('pg_class'::regclass, 'pg_catalog.pg_index'::regclass) AND attnum > 0
ORDER BY attrelid, attnum;
-- case: types
SELECT oid, typname, typlen, typbyval, typtype, typcategory, typispreferred, typelem, typarray,
  typalign, typstorage, typcollation, oid::regtype
FROM pg_type WHERE oid = ANY ('{16,18,19,20,22,25,701,1009,1016,1043,1184,1700,2950}') ORDER BY 1;
-- case: names and OIDs
SELECT 'integer'::regtype::oid, to_regtype('varchar(3)[]'), to_regclass('nowhere'),
  to_regclass('public."visits"'), 'public'::regnamespace::oid, 'information_schema.tables'::regclass,
  format_type(1700, 655366), format_type(1043, 14), format_type(7, NULL), 0::regclass;
-- case: quoting
SELECT quote_ident('user'), quote_ident('Mixed "Case"'), quote_ident('name'), quote_literal('it''s'),
  format('%I %L %s %%', 'a b', NULL, 3), parse_ident('"A.b".C'), pg_size_pretty(123456789::bigint);
-- case: the names of columns without an alias
SELECT 1, 'a', 1::bigint, 'x'::varchar(3), (SELECT max(relnatts) FROM pg_class WHERE false),
  CASE WHEN true THEN 1 END, EXISTS (SELECT 1), ARRAY[1], coalesce(1, 2.5), trim(' a '),
  current_schema, position('b' IN 'abc'), '{a}'::text[], -1, NULL;
-- case: arithmetic
SELECT 7 / 2, -7 / 2, 7 / 2.0, 7 % 3, 6 & 3, 2 ^ 3, 3000000000 + 1, round(2.345, 2), floor(2.5),
  2.5::int, 3.14159::numeric(4, 2), abs(-2), 5.0::float8::text FROM pg_am LIMIT 1;
-- case: patterns
SELECT 'a_c' LIKE 'a\_c', 'abc' LIKE 'a\_c', 'abc' NOT LIKE 'a/_c' ESCAPE '/', 'ABC' ILIKE 'a%',
  'abc' ~ 'b', 'abc' !~* 'B', substring('abcdef' FROM 0 FOR 3), split_part('a.b', '.', 2),
  'a' || 1 || true, E'a\tb' FROM pg_am LIMIT 1;
-- case: arrays and their NULLs
SELECT 1 = ANY (ARRAY[2, NULL]), 1 <> ALL ('{2,3}'), NULL::int = ANY ('{}'), 1 < ALL (ARRAY[2, 3]),
  (ARRAY[1, 2])[-1], (ARRAY[1, 2, 3])[2:], ARRAY[1] || 2, '{"a b",NULL,"\""}'::text[]::text,
  array_to_string('{}'::text[], ','), array_length('{}'::int[], 1), ARRAY[1, 2] @> '{2}',
  ARRAY(SELECT relname FROM pg_class WHERE relnamespace = 2200 ORDER BY 1 DESC);
-- case: functions that give rows
SELECT u.*, n, (information_schema._pg_expandarray(ARRAY[7])).x
FROM unnest(current_schemas(true)) WITH ORDINALITY AS u(schema, place),
  LATERAL generate_series(1, place) n ORDER BY 2, 3;
-- case: aggregates and windows
SELECT table_name, count(*), count(DISTINCT data_type) FILTER (WHERE data_type <> 'text'),
  string_agg(column_name, ',' ORDER BY column_name DESC), sum(ordinal_position),
  avg(ordinal_position), rank() OVER (ORDER BY count(*) DESC),
  sum(count(*)) OVER (ORDER BY table_name ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
FROM information_schema.columns WHERE table_schema = 'public'
GROUP BY table_name HAVING count(*) > 3 ORDER BY count(*) DESC;
-- case: DISTINCT ON, OFFSET and FETCH
SELECT DISTINCT ON (table_name) table_name, column_name FROM information_schema.columns
WHERE table_schema = 'public' ORDER BY table_name, column_name DESC OFFSET 1 FETCH FIRST 1 ROW ONLY;
-- case: joins in parentheses, USING, VALUES and set operations
SELECT * FROM (VALUES ('visits', NULL), ('other', 2)) v(relname, n)
FULL JOIN (SELECT relname FROM (pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace)
           WHERE nspname = 'public' EXCEPT SELECT 'regions') t USING (relname) ORDER BY 1;
-- case: a recursive query
WITH RECURSIVE parts(oid) AS (
  SELECT 1003::oid UNION SELECT typelem FROM pg_type JOIN parts USING (oid) WHERE typelem <> 0)
SELECT oid::regtype::text FROM parts ORDER BY 1;
-- case: times, as a chart of the budget needs them
SELECT date_trunc('month', t), extract(epoch FROM t), to_char(t, 'YYYY-MM-DD'), t::date + 1,
  t - INTERVAL '1 day', t >= TO_TIMESTAMP('2024-01-01 00:00:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
FROM (SELECT '2024-03-05T01:00:00+02:00'::timestamptz AS t FROM pg_am LIMIT 1) x;
-- case: key words
SELECT word, catcode FROM pg_get_keywords() WHERE word LIKE 'se%' ORDER BY 1;
-- case: shape of the session
SELECT version(), current_database(), current_user, session_user, pg_backend_pid(), now();
-- case: shape of whole catalogs
SELECT * FROM pg_class, pg_database, pg_roles, pg_settings, information_schema.schemata LIMIT 1;
-- case: quoted words and lower case in a time format, and a fraction of a second
SELECT to_char(t, 'yyyy-mm-dd"T"HH24 "MM" %'), extract(second FROM t)
FROM (SELECT timestamp '2024-03-05 13:04:01.5' AS t FROM pg_am LIMIT 1) x;
