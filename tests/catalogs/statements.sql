-- Each statement runs here and on PostgreSQL, and must give the same names, types and rows.
-- A case marked "shape" has rows that rightly differ, so only its columns are compared.
-- Those named for Grafana, Metabase and Npgsql follow the shape of what those tools send.

-- case: Grafana's version check
SELECT current_setting('server_version_num')::int/100 / 100 AS version;
-- case: Grafana looks for TimescaleDB
SELECT extversion FROM pg_extension WHERE extname = 'timescaledb';
-- case: Grafana's tables, qualified unless on the search path
SELECT CASE WHEN quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1),
                         array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
         string_to_array(current_setting('search_path'), ',') s)
  THEN quote_ident(table_name) ELSE quote_ident(table_schema) || '.' || quote_ident(table_name)
  END AS "table"
FROM information_schema.tables
WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog', 'epsiledger')
ORDER BY 1;
-- case: Grafana's columns
SELECT quote_ident(column_name) AS "column", data_type AS "type"
FROM information_schema.columns
WHERE CASE WHEN array_length(parse_ident('public.visits'), 1) = 2
  THEN quote_ident(table_schema) = (parse_ident('public.visits'))[1]
       AND quote_ident(table_name) = (parse_ident('public.visits'))[2]
  ELSE quote_ident(table_name) = 'visits' END
ORDER BY ordinal_position;
-- case: Metabase's tables
SELECT "n"."nspname" AS "schema", "c"."relname" AS "name",
  CASE "c"."relkind" WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' ELSE NULL END AS "type",
  NULLIF("stat"."n_live_tup", "stat"."n_live_tup") AS "estimated_row_count"
FROM "pg_catalog"."pg_class" AS "c"
INNER JOIN "pg_catalog"."pg_namespace" AS "n" ON "c"."relnamespace" = "n"."oid"
LEFT JOIN "pg_catalog"."pg_description" AS "d"
  ON ("c"."oid" = "d"."objoid") AND ("d"."objsubid" = 0) AND ("d"."classoid" = 'pg_class'::regclass)
LEFT JOIN "pg_stat_user_tables" AS "stat"
  ON ("n"."nspname" = "stat"."schemaname") AND ("c"."relname" = "stat"."relname")
WHERE ("n"."nspname" !~ '^pg_') AND "n"."nspname" IN ('public') AND c.relkind IN ('r', 'p', 'v')
ORDER BY "type" ASC, "schema" ASC, "name" ASC;
-- case: Metabase's privileges
WITH table_privileges AS (
  SELECT NULL AS role, t.schemaname AS schema, t.objectname AS table,
    pg_catalog.has_any_column_privilege(
      current_user, '"' || replace(t.schemaname, '"', '""') || '"."' || t.objectname || '"', 'select'
    ) AS select
  FROM (SELECT schemaname, tablename AS objectname FROM pg_catalog.pg_tables
        UNION SELECT schemaname, viewname AS objectname FROM pg_catalog.pg_views
        UNION SELECT schemaname, matviewname AS objectname FROM pg_catalog.pg_matviews) t
  WHERE t.schemaname = 'public' AND pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage'))
SELECT t.* FROM table_privileges t ORDER BY 3;
-- case: Metabase's fields
SELECT "c"."column_name" AS "name",
  CASE WHEN "c"."udt_schema" IN ('public', 'pg_catalog') THEN FORMAT('%s', "c"."udt_name")
       ELSE FORMAT('"%s"."%s"', "c"."udt_schema", "c"."udt_name") END AS "database-type",
  "c"."ordinal_position" - 1 AS "database-position", "c"."table_name" AS "table-name",
  "pk"."column_name" IS NOT NULL AS "pk?",
  left(COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', CAST("c"."table_schema" AS TEXT),
    CAST("c"."table_name" AS TEXT)) AS REGCLASS) AS OID), 99), 1) AS "field-comment",
  (("column_default" IS NULL) OR (LOWER("column_default") = 'null')) AND ("is_nullable" = 'NO')
    AND NOT (("column_default" IS NOT NULL AND "column_default" LIKE '%nextval(%')
             OR ("is_identity" <> 'NO')) AS "database-required"
FROM "information_schema"."columns" AS "c"
LEFT JOIN (SELECT "tc"."table_schema", "tc"."table_name", "kc"."column_name"
           FROM "information_schema"."table_constraints" AS "tc"
           INNER JOIN "information_schema"."key_column_usage" AS "kc"
             ON "tc"."constraint_name" = "kc"."constraint_name"
           WHERE "tc"."constraint_type" = 'PRIMARY KEY') AS "pk"
  ON "c"."table_name" = "pk"."table_name" AND "c"."column_name" = "pk"."column_name"
WHERE c.table_schema !~ '^information_schema|catalog_history|pg_' AND "c"."table_schema" IN ('public')
UNION ALL
SELECT "pa"."attname", FORMAT('%s', "pt"."typname"), "pa"."attnum" - 1, "pc"."relname", FALSE, NULL, FALSE
FROM "pg_catalog"."pg_class" AS "pc"
INNER JOIN "pg_catalog"."pg_attribute" AS "pa" ON "pa"."attrelid" = "pc"."oid"
INNER JOIN "pg_catalog"."pg_type" AS "pt" ON "pt"."oid" = "pa"."atttypid"
WHERE "pc"."relkind" = 'm' AND "pa"."attnum" >= 1
ORDER BY "table-name" ASC, "database-position" ASC;
-- case: Metabase's foreign keys
SELECT "fk_table"."relname" AS "fk-table-name", "fk_column"."attname" AS "fk-column-name"
FROM "pg_constraint" AS "c"
INNER JOIN "pg_class" AS "fk_table" ON "c"."conrelid" = "fk_table"."oid"
INNER JOIN "pg_attribute" AS "fk_column" ON "c"."conrelid" = "fk_column"."attrelid"
WHERE "c"."contype" = 'f'::char AND "fk_column"."attnum" = ANY("c"."conkey");
-- case: Metabase's enums
SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e);
-- case: Npgsql knows an array by its receive function
SELECT typname, CASE WHEN proname = 'array_recv' THEN 'a' ELSE typtype END AS typtype
FROM pg_type LEFT JOIN pg_proc ON pg_proc.oid = typreceive
WHERE typname IN ('int8', '_int8') ORDER BY 1;
-- case: JDBC's type cache
SELECT typinput = 'pg_catalog.array_in'::regproc AS is_array, typtype, typname, pg_type.oid
FROM pg_catalog.pg_type
LEFT JOIN (SELECT ns.oid AS nspoid, ns.nspname, r.r FROM pg_namespace AS ns
           JOIN (SELECT s.r, (current_schemas(false))[s.r] AS nspname
                 FROM generate_series(1, array_upper(current_schemas(false), 1)) AS s(r)) AS r
           USING (nspname)) AS sp ON sp.nspoid = typnamespace
WHERE typname IN ('_text', 'json') ORDER BY sp.r, pg_type.oid DESC;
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
