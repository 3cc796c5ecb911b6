import java.sql.*;
import java.util.*;

/** Prints what JDBC's DatabaseMetaData says, one row a line, after the name of the call. */
public class Metadata {
    static void print(String call, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" ").add(call);
            for (String column : columns) line.add(rows.getString(column));
            System.out.println(line);
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection =
                DriverManager.getConnection(arguments[0], arguments[1], System.getenv("PGPASSWORD"))) {
            DatabaseMetaData meta = connection.getMetaData();
            print("catalog", meta.getCatalogs(), "TABLE_CAT");
            print("schema", meta.getSchemas(), "TABLE_SCHEM");
            String[] kinds = {"TABLE", "VIEW"};
            print("table", meta.getTables(null, null, "%", kinds), "TABLE_NAME", "TABLE_TYPE");
            print("column", meta.getColumns(null, "public", "%", "%"), "COLUMN_NAME", "TYPE_NAME");
            print("type", meta.getTypeInfo(), "TYPE_NAME");
            print("privilege", meta.getTablePrivileges(null, "public", "visits"), "GRANTEE", "PRIVILEGE");
            print("column privilege", meta.getColumnPrivileges(null, "public", "visits", "%"));
            print("key", meta.getPrimaryKeys(null, "public", "visits"));
            print("key", meta.getImportedKeys(null, "public", "visits"));
            print("key", meta.getExportedKeys(null, "public", "visits"));
            print("key", meta.getBestRowIdentifier(null, "public", "visits", 0, true));
            print("index", meta.getIndexInfo(null, "public", "visits", false, true));
            print("routine", meta.getFunctions(null, "public", "%"));
            print("routine", meta.getFunctionColumns(null, "public", "%", "%"));
            print("routine", meta.getProcedures(null, "public", "%"));
            print("routine", meta.getProcedureColumns(null, "public", "%", "%"));
            print("own type", meta.getUDTs(null, "public", "%", null));
            System.out.println("longest name " + meta.getMaxColumnNameLength());
        }
    }
}
