import java.sql.*;

/** Does the same at each URL, and prints what it sees, for the test to compare. */
class Jdbc {
    public static void main(String[] urls) throws SQLException {
        for (String url : urls) {
            try (Connection connection = DriverManager.getConnection(url)) {
                System.out.println("valid " + connection.isValid(10));
                repeat(connection);
                readInPages(connection);
                listTables(connection.getMetaData());
            }
            System.out.println("end");
        }
    }

    /** The driver names the statement on the fifth run, and reads binary from the sixth. */
    static void repeat(Connection connection) throws SQLException {
        PreparedStatement statement = connection.prepareStatement(
            "SELECT count(*), CAST(count(*) AS float8) / 8, round(CAST(avg(age) AS numeric), 2), "
            + "date_trunc('year', visited_at) FROM visits WHERE age > ? AND region = ? "
            + "AND visited_at >= ? AND visited_at < ? AND insured = ? "
            + "GROUP BY 4 HAVING count(*) > 0 ORDER BY 4");
        for (int run = 0; run < 8; run++) {
            statement.setInt(1, 21);
            statement.setString(2, "west");
            statement.setTimestamp(3, Timestamp.valueOf("2024-03-01 09:30:00"));
            statement.setDate(4, Date.valueOf("2025-06-01"));
            statement.setBoolean(5, true);
            ResultSet rows = statement.executeQuery();
            while (rows.next()) {
                System.out.println(rows.getLong(1) + " " + rows.getDouble(2) + " "
                    + rows.getBigDecimal(3).stripTrailingZeros() + " " + rows.getTimestamp(4));
            }
        }
    }

    static void readInPages(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        Statement statement = connection.createStatement();
        statement.setFetchSize(3);
        ResultSet rows = statement.executeQuery("/* fresh = on */ SELECT region, count(*) "
            + "FROM visits GROUP BY 1 HAVING count(*) > 0 ORDER BY 1");
        System.out.println(rows.getMetaData().getColumnTypeName(2));
        while (rows.next()) {
            System.out.println(rows.getString("region") + " " + rows.getLong(2));
        }
        connection.rollback();
    }

    static void listTables(DatabaseMetaData catalog) throws SQLException {
        ResultSet tables = catalog.getTables(null, "public", "%", new String[] {"TABLE"});
        while (tables.next()) {
            System.out.println("table " + tables.getString("TABLE_NAME"));
        }
        ResultSet columns = catalog.getColumns(null, "public", "visits", "visited%");
        while (columns.next()) {
            System.out.println(
                "column " + columns.getString("COLUMN_NAME") + " " + columns.getInt("DATA_TYPE"));
        }
        System.out.println("keys " + catalog.getImportedKeys(null, "public", "regions").next());
    }
}
