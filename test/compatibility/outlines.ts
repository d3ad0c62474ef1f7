// Commands, routes and JSON Schemas as lines that stand alone, so that a diff says what changed. Help is left out.

const choices = (list) => (list ? ` (${list.join(" | ")})` : "");

export function describeCommand(command, words = command.name()) {
  const operands = command.registeredArguments.map((each) => {
    const name = each.name() + (each.variadic ? "..." : "");
    return (each.required ? `<${name}>` : `[${name}]`) + choices(each.argChoices);
  });
  const flags = command.options.map(({ flags, argChoices, mandatory, defaultValue }) => {
    const usual = defaultValue === undefined ? "" : ` = ${JSON.stringify(defaultValue)}`;
    return `${words} ${flags}${choices(argChoices)}${usual}${mandatory ? ", required" : ""}`;
  });
  const inner = command.commands.toSorted((a, b) => (a.name() < b.name() ? -1 : 1));
  return [
    [words, ...operands].join(" "),
    ...flags.sort(),
    ...inner.flatMap((each) => describeCommand(each, `${words} ${each.name()}`)),
  ];
}

const prose = ["title", "description", "markdownDescription", "examples", "$schema"];
const lists = ["anyOf", "oneOf", "allOf", "prefixItems"];
const maps = ["properties", "$defs", "definitions"];

/** A line for each schema within it, with its path and its own constraints. */
export function describeSchema(path, schema) {
  if (typeof schema !== "object") return [`${path}: ${schema}`];
  const [own, inner] = [[], []];
  for (const key of Object.keys(schema).sort()) {
    const value = schema[key];
    if (prose.includes(key) || (key === "required" && schema.properties)) continue;
    if (maps.includes(key)) {
      const mark = (name) => (key !== "properties" || schema.required?.includes(name) ? "" : "?");
      for (const name of Object.keys(value).sort()) inner.push([`${path}.${name}${mark(name)}`, value[name]]);
    } else if (lists.includes(key)) inner.push(...value.map((each, i) => [`${path}<${key} ${i}>`, each]));
    else if (key === "items") inner.push([`${path}[]`, value]);
    else if (value?.constructor === Object && key !== "default") inner.push([`${path}<${key}>`, value]);
    else if (key === "type" || key === "$ref") own.unshift(String(value).replace(/.*\//, ""));
    else own.push(`${key} ${JSON.stringify(value)}`);
  }
  const lines = inner.flatMap(([at, each]) => describeSchema(at, each));
  return own.length === 0 && lines.length > 0 ? lines : [`${path}: ${own.join(", ") || "any"}`, ...lines];
}

export function describeRoutes({ paths, components }) {
  const contents = (path, content = {}) =>
    Object.entries(content).flatMap(([type, { schema }]) =>
      describeSchema(type === "application/json" ? path : `${path} ${type}`, schema),
    );
  const routes = Object.keys(paths)
    .sort()
    .flatMap((path) =>
      Object.entries(paths[path]).flatMap(([method, { operationId, security, parameters, requestBody, responses }]) => [
        `${method.toUpperCase()} /api/v1${path}: ${operationId}, for ${security[0]?.token ?? "anyone"}`,
        ...parameters
          .filter((each) => each.in === "query")
          .flatMap(({ name, required, schema }) =>
            describeSchema(`  ${operationId} query.${name}${required ? "" : "?"}`, schema),
          ),
        ...contents(`  ${operationId} body${requestBody?.required ? "" : "?"}`, requestBody?.content),
        ...contents(`  ${operationId} answer`, responses[200].content),
      ]),
    );
  const names = Object.keys(components.schemas).sort();
  return { routes, shapes: names.flatMap((name) => describeSchema(name, components.schemas[name])) };
}
