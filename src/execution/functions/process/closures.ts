// Reads the values that a function's closure has captured. Only the inspector can see them.
import { Session } from "node:inspector";

interface Scope {
  readonly object: Readonly<Record<string, unknown>>;
}

const slot = "freshet.captured";
const shared = `globalThis[Symbol.for("${slot}")]`;
const charactersMax = 65_536;

/** Checks whether a value is the same in every process, and JSON can represent all of it. */
function isPlain(value: unknown, depth = 0): boolean {
  if (typeof value !== "object" || value === null)
    return value === null || ["string", "boolean"].includes(typeof value) || Number.isFinite(value);
  if (depth > 8 || ![Object.prototype, Array.prototype].includes(Object.getPrototypeOf(value))) return false;
  const members = Object.values(Object.getOwnPropertyDescriptors(value));
  return members.every((member) => "value" in member && isPlain(member.value, depth + 1));
}

function scopesOf(session: Session, body: unknown): readonly Scope[] {
  const holder = globalThis as unknown as Record<symbol, unknown>;
  holder[Symbol.for(slot)] = body;
  // Within one process, the inspector answers before `post` returns.
  session.post("Runtime.evaluate", { expression: shared }, (_, found) =>
    session.post("Runtime.getProperties", { objectId: found.result.objectId ?? "", ownProperties: true }, (_, own) => {
      const objectId = own?.internalProperties?.find(({ name }) => name === "[[Scopes]]")?.value?.objectId;
      session.post("Runtime.callFunctionOn", { objectId, functionDeclaration: `function () { ${shared} = this; }` });
    }),
  );
  const scopes = holder[Symbol.for(slot)];
  // The inspector's array has no methods.
  return Array.isArray(scopes) ? Array.from(scopes) : [];
}

/** Returns, for each function, the JSON of its captured values with these names, or `null` if one is not plain. */
export function capturedBy(wanted: readonly (readonly [body: unknown, names: readonly string[]])[]): (string | null)[] {
  const session = new Session();
  session.connect();
  try {
    return wanted.map(([body, names]) => {
      const scopes = scopesOf(session, body);
      const values = names.map((name) => scopes.find(({ object }) => Object.hasOwn(object, name))?.object[name]);
      const text = isPlain(values) && JSON.stringify(values);
      return text && text.length <= charactersMax ? text : null;
    });
  } finally {
    session.disconnect();
  }
}
