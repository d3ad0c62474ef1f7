// Fills in a node's templates for one task, and escapes each value for its position.
import { TaskError } from "../../util/errors.js";
import { canonicalJson, type Json, JsonError, jsonItems } from "../../util/json/text.js";
import { limits } from "../limits.js";
import { safeKey } from "../runs/ids.js";
import { isTableText, listHint } from "../tables/description.js";
import { renderJson } from "./escape/body.js";
import type { Template } from "./parse.js";
import {
  isPartitionKeyValue,
  plainText,
  referenceError,
  resolveTemplate,
  type TemplateScope,
  type TemplateValue,
} from "./scope.js";

export function renderText(template: Template, scope: TemplateScope): string {
  return plainText(resolveTemplate(template, scope));
}

/** Renders a template, with `escapeKey` applied to the partition key and its item wherever they appear. */
function renderWithKey(template: Template, scope: TemplateScope, escapeKey: (key: TemplateValue) => string): string {
  const pieces = resolveTemplate(template, scope);
  const isListed = (value: TemplateValue): boolean =>
    isPartitionKeyValue(value) || value.reference.source.kind === "partition_item";
  return plainText(pieces.map((piece) => (typeof piece !== "string" && isListed(piece) ? escapeKey(piece) : piece)));
}

/** Renders a State key. Those allow few characters, so a partition key is made safe as in `{{ partition }}`. */
export const renderStateKey = (template: Template, scope: TemplateScope): string =>
  renderWithKey(template, scope, ({ text }) => safeKey(text));

export const isPattern = (path: string): boolean => /[*?[{]/.test(path);

/** Renders `cwd`. Partition keys come from data, so one must not lead out of the folder that it is put in. */
export function renderFolder(template: Template, scope: TemplateScope): string {
  return renderWithKey(template, scope, ({ reference, text }) => {
    if (!/^\/|^\.$|(?:^|\/)\.\.(?:\/|$)/.test(text)) return text;
    throw referenceError(reference, "this key would lead to another folder; use {{ partition }}");
  });
}

/** Renders a path in `reads` or `writes`. In a glob, a partition key is escaped so that it matches only itself. */
export function renderPattern(template: Template, scope: TemplateScope): string {
  const isGlob = isPattern(renderWithKey(template, scope, () => ""));
  return renderWithKey(template, scope, ({ text }) => (isGlob ? text.replace(/[()[\]{}*?|!+@\\]/g, "\\$&") : text));
}

function parseEach(text: string): Json {
  try {
    return canonicalJson(text);
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
    throw new TaskError(`"each" must give a JSON array, but it is not JSON: ${error.message}`);
  }
}

const jsonKinds: Readonly<Record<string, string>> = { "{": "an object", '"': "a string" };

/** Renders the items of a mapped node. @throws TaskError */
export function renderItems(each: Template, scope: TemplateScope): Json[] {
  const array = parseEach(renderJson(resolveTemplate(each, scope), ({ text }) => text));
  if (isTableText(array)) throw new TaskError(`"each" must give a JSON array, but it gave a table; ${listHint}`);
  if (array[0] !== "[") {
    throw new TaskError(`"each" must give a JSON array, but it gave ${jsonKinds[array[0] ?? ""] ?? array}`);
  }
  const items: Json[] = [];
  for (const item of jsonItems(array)) {
    if (items.push(item) > limits.items) {
      throw new TaskError(`"each" gave more than the limit of ${limits.items} items; let each item stand for a batch`);
    }
  }
  return items;
}
