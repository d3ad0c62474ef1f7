// A schema may strip the fields that it does not know. They belong to another program, so `modify` writes them back.

type Fields = Record<string, unknown>;

const isPlain = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));

/** The fields of one object that the schema stripped, and the same for the objects inside it. */
interface Stripped {
  readonly fields: readonly (readonly [string, unknown])[];
  readonly within: ReadonlyMap<unknown, Stripped>;
}

/** Finds the fields of `stored` that the schema's output `read` lacks. Array items, which may move, go by identity. */
export function strippedFrom(stored: unknown, read: unknown): Stripped {
  if (Array.isArray(stored) && Array.isArray(read) && stored.length === read.length)
    return { fields: [], within: new Map(read.map((item, at) => [item, strippedFrom(stored[at], item)])) };
  if (!isPlain(stored) || !isPlain(read)) return { fields: [], within: new Map() };
  const entries = Object.entries(stored);
  return {
    fields: entries.filter(([name]) => !Object.hasOwn(read, name)),
    within: new Map(
      entries.flatMap(([name, value]) => (Object.hasOwn(read, name) ? [[name, strippedFrom(value, read[name])]] : [])),
    ),
  };
}

export function withStripped(changed: unknown, stripped: Stripped | undefined): unknown {
  if (!stripped || stripped.fields.length + stripped.within.size === 0) return changed;
  if (Array.isArray(changed)) return changed.map((item) => withStripped(item, stripped.within.get(item)));
  if (!isPlain(changed)) return changed;
  const own = Object.entries(changed).map(([name, value]) => [name, withStripped(value, stripped.within.get(name))]);
  return Object.fromEntries([...own, ...stripped.fields.filter(([name]) => !Object.hasOwn(changed, name))]);
}
