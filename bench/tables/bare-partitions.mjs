// Usage: bare-partitions.mjs QUERY. Writes the query's rows as a Parquet file for each `date`, and syncs none.
import { DuckDBInstance } from "@duckdb/node-api";

const connection = await (await DuckDBInstance.create(":memory:")).connect();
await connection.run("set TimeZone = 'UTC'");
await connection.run(`copy (${process.argv[2]}) to 'out' (format parquet, partition_by date, write_partition_columns)`);
