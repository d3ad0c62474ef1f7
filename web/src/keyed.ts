// The API names a partition of a graph with keys `TIME=KEY`.

export const timeOf = (partition: string): string => partition.split("=")[0] ?? "";
export const keyOf = (partition: string): string | undefined => partition.split("=")[1];
export const withKey = (time: string, key: string | undefined): string => (key === undefined ? time : `${time}=${key}`);
