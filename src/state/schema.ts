import type { StandardSchemaV1 } from "@standard-schema/spec";

export const isSchema = (value: unknown): value is StandardSchemaV1 =>
  typeof (value as StandardSchemaV1 | undefined)?.["~standard"]?.validate === "function";
