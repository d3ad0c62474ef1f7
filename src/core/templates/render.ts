// Fills in a node's templates for one task, and escapes each value for its position.
import { TaskError } from "../../util/errors.js";
import { canonicalJson, type Json, JsonError, jsonItems } from "../../util/json/text.js";
import { quote } from "../../util/text.js";
import type { Pairs, Params } from "../graph/operators.js";
import { limits } from "../limits.js";
import { safeKey } from "../runs/ids.js";
import { renderBody, renderJson } from "./escape/body.js";
import { renderCommand } from "./escape/shell.js";
import { renderUrl } from "./escape/url.js";
import { referencesOf, type Template } from "./parse.js";
import {
  isPartitionKeyValue,
  plainText,
  referenceError,
  resolveTemplate,
  type TemplatePiece,
  type TemplateScope,
} from "./scope.js";

export function renderText(template: Template, scope: TemplateScope): string {
  return plainText(resolveTemplate(template, scope));
}

/** Renders a State key. Those allow few characters, so a partition key is made safe as in `{{ partition }}`. */
function renderStateKey(template: Template, scope: TemplateScope): string {
  const safe = (piece: TemplatePiece): TemplatePiece =>
    typeof piece !== "string" && isPartitionKeyValue(piece) ? safeKey(piece.text) : piece;
  return plainText(resolveTemplate(template, scope).map(safe));
}

export const isPattern = (path: string): boolean => /[*?[{]/.test(path);

/** Renders `cwd`. Partition keys come from data, so one must not lead out of the folder that it is put in. */
export function renderFolder(template: Template, scope: TemplateScope): string {
  const pieces = resolveTemplate(template, scope);
  for (const piece of pieces) {
    if (typeof piece !== "string" && isPartitionKeyValue(piece) && /^\/|^\.$|(?:^|\/)\.\.(?:\/|$)/.test(piece.text))
      throw referenceError(piece.reference, "this key would lead to another folder; use {{ partition }}");
  }
  return plainText(pieces);
}

/** Renders a path in `reads` or `writes`. In a glob, a partition key is escaped so that it matches only itself. */
export function renderPattern(template: Template, scope: TemplateScope): string {
  const pieces = resolveTemplate(template, scope);
  const withKeyAs = (change: (key: string) => string): string =>
    plainText(
      pieces.map((piece) => (typeof piece !== "string" && isPartitionKeyValue(piece) ? change(piece.text) : piece)),
    );
  return isPattern(withKeyAs(() => ""))
    ? withKeyAs((key) => key.replace(/[()[\]{}*?|!+@\\]/g, "\\$&"))
    : plainText(pieces);
}

function renderPairs(pairs: Pairs<Template>, scope: TemplateScope): Pairs<string> {
  return pairs.map(([name, value]) => [name, renderText(value, scope)]);
}

/** @throws TaskError */
export function renderParams(params: Params<Template>, scope: TemplateScope): Params {
  switch (params.operator) {
    case "function":
      return params;
    case "shell": {
      const { text: command, values, holdsEnv } = renderCommand(resolveTemplate(params.command, scope));
      const isPrivate =
        holdsEnv || referencesOf(params.command).some(({ raw, source }) => raw && source.kind === "env");
      return { ...params, command, values, isPrivate, env: renderPairs(params.env, scope) };
    }
    case "subprocess":
      return {
        ...params,
        argv: params.argv.map((argument) => renderText(argument, scope)),
        env: params.env && renderPairs(params.env, scope),
      };
    case "object_exists":
      return { ...params, url: renderUrl(resolveTemplate(params.url, scope)) };
    case "state_key":
      return { ...params, key: renderStateKey(params.key, scope) };
    case "http": {
      const headers = renderPairs(params.headers, scope);
      const broken = headers.find(([, value]) => /[\r\n]/.test(value));
      if (broken) throw new TaskError(`the header ${quote(broken[0])} would hold a line break`);
      const contentType = headers.find(([name]) => name.toLowerCase() === "content-type")?.[1] ?? "";
      const body = params.body && renderBody(resolveTemplate(params.body, scope), contentType);
      return { ...params, url: renderUrl(resolveTemplate(params.url, scope)), headers, body };
    }
  }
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
