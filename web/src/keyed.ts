// The API names a partition of a graph with keys `TIME=KEY`.

export const timeOf = (partition: string): string => partition.split("=")[0] ?? "";
export const keyOf = (partition: string): string | undefined =>
  partition.includes("=") ? partition.slice(partition.indexOf("=") + 1) : undefined;
export const withKey = (time: string, key: string | undefined): string => (key === undefined ? time : `${time}=${key}`);

/** Keys as the API takes them in a query. */
export const listOf = (keys: readonly string[]): string => keys.map((key) => key.replace(/[\\,]/g, "\\$&")).join();
