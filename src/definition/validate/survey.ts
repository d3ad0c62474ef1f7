// Discovers a table's fields by running its reader on an empty table and recording each read. The JSON Schema and the
// hints therefore have no list of fields of their own that could become outdated.
import { Table } from "../../core/graph/table.js";
import { durationPattern } from "../../util/time/duration.js";

export type Schema = Readonly<Record<string, unknown>>;

const text = { type: "string" };
const duration = { type: "string", pattern: durationPattern.source };

const anyCase = (word: string): string => word.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`);

/** Returns a keyword's schema. Editors offer the `enum`, and the pattern accepts the other letter cases. */
export const keywordSchema = (words: readonly string[]): Schema => ({
  type: "string",
  anyOf: [{ enum: words }, { pattern: `^(${words.map(anyCase).join("|")})$` }],
});

export class Survey extends Table {
  readonly properties: Record<string, Schema> = {};
  readonly required: string[] = [];

  private record(key: string, description: string | undefined, schema: Schema): undefined {
    this.properties[key] = { description, ...schema };
  }

  override require(key: string): this {
    this.required.push(key);
    return this;
  }

  override raw = (key: string, about?: string) => this.record(key, about, {});
  override string = (key: string, about: string) => this.record(key, about, { type: "string" });
  override strings = (key: string, about: string) => this.record(key, about, { type: "array", items: text });
  override boolean = (key: string, about: string) => this.record(key, about, { type: "boolean" });
  override duration = (key: string, about: string) => this.record(key, about, duration);
  override table = (key: string, about?: string) => this.record(key, about, { type: "object" });
  override templates = (key: string, about: string) =>
    this.record(key, about, { type: "object", additionalProperties: text }) ?? [];
  override keyword = (key: string, words: readonly string[], about: string) =>
    this.record(key, about, keywordSchema(words));
  override integer = (key: string, minimum: number, maximum: number, about: string) =>
    this.record(key, about, { type: "integer", minimum, maximum });
}

export function survey(read: (table: Table) => unknown): Survey {
  const table = new Survey({}, [], "", []);
  read(table);
  return table;
}

export const fieldsOf = (read: (table: Table) => unknown): string[] => Object.keys(survey(read).properties);
