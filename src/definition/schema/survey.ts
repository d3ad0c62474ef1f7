// Discovers a table's fields by running its reader on an empty table and recording each read. The JSON Schema therefore
// has no list of fields, types or bounds of its own that could become outdated.
import { durationPattern } from "../../util/time/duration.js";
import { Table } from "../validate/table.js";

export type Schema = Readonly<Record<string, unknown>>;

export interface Surveyed {
  readonly properties: Readonly<Record<string, Schema>>;
  readonly required: readonly string[];
}

const anyCase = (word: string): string => word.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`);

/**
 * Returns a keyword's schema. Editors offer the `enum`, and the pattern accepts any letter case, like the validator.
 */
export const keywordSchema = (words: readonly string[]): Schema => ({
  type: "string",
  anyOf: [{ enum: words }, { pattern: `^(${words.map(anyCase).join("|")})$` }],
});

class Survey extends Table implements Surveyed {
  readonly properties: Record<string, Schema> = {};
  readonly required: string[] = [];

  private record(key: string, schema: Schema): undefined {
    this.properties[key] = schema;
  }

  override require(key: string): this {
    this.required.push(key);
    return this;
  }

  override raw = (key: string) => this.record(key, this.properties[key] ?? {});
  override string = (key: string) => this.record(key, { type: "string" });
  override strings = (key: string) => this.record(key, { type: "array", items: { type: "string" } });
  override boolean = (key: string) => this.record(key, { type: "boolean" });
  override keyword = (key: string, words: readonly string[]) => this.record(key, keywordSchema(words));
  override duration = (key: string) => this.record(key, { type: "string", pattern: durationPattern.source });
  override table = (key: string) => this.record(key, { type: "object" });
  override integer = (key: string, minimum: number, maximum: number) =>
    this.record(key, { type: "integer", minimum, maximum });
}

export function survey(read: (table: Table) => unknown): Surveyed {
  const table = new Survey({}, [], "", []);
  read(table);
  return table;
}
