// Builds the OpenAPI document from the routes' declarations.
import * as z from "zod";
import type { Route } from "./route.js";
import * as shapes from "./shapes.js";

const refTo = (name: string): string => `#/components/schemas/${name}`;
const bare = ({ $schema, $id, id, ...schema }: Record<string, unknown>): object => schema;
const inputSchema = (schema: z.core.$ZodType): object => bare(z.toJSONSchema(schema, { io: "input" }));

const pathHelp: Readonly<Record<string, string>> = {
  partition: "A key, a time such as 2026-09-15, none or latest",
  state: "As module.state",
};

function operationOf(
  { id, path, summary, role, query = {}, body, response: answer }: Route,
  names: z.core.$ZodRegistry<{ id: string }>,
): object {
  const inPath = Array.from(path.matchAll(/\{(\w+)\}/g), ([, name = ""]) => ({
    name,
    in: "path",
    required: true,
    description: pathHelp[name],
    schema: { type: "string" },
  }));
  const inQuery = Object.entries(query).map(([name, schema]) => ({
    name,
    in: "query",
    required: !z.safeParse(schema, undefined).success,
    schema: inputSchema(schema),
  }));
  const content =
    typeof answer === "string"
      ? { [answer]: { schema: {} } }
      : { "application/json": { schema: { $ref: refTo(names.get(answer)?.id ?? "") } } };
  return {
    operationId: id,
    summary,
    security: role === "anyone" ? [] : [{ token: [role] }],
    parameters: [...inPath, ...inQuery],
    requestBody: body && {
      required: !body.safeParse({}).success || body instanceof z.ZodUnknown,
      content: { "application/json": { schema: inputSchema(body) } },
    },
    responses: {
      200: { description: "Done", content },
      default: {
        description: "A problem, as in RFC 9457",
        content: { "application/problem+json": { schema: { $ref: refTo("Problem") } } },
      },
    },
  };
}

export function openApiDocument(routes: readonly Route[], version: string): object {
  const names = z.registry<{ id: string }>();
  for (const [id, shape] of Object.entries(shapes)) names.add(shape, { id });
  // Input schemas allow unknown fields, which a later release may add.
  const { schemas } = z.toJSONSchema(names, { uri: refTo, io: "input" });
  const paths: Record<string, object> = {};
  for (const route of routes) paths[route.path] = { ...paths[route.path], [route.method]: operationOf(route, names) };
  return {
    openapi: "3.1.0",
    info: { title: "freshet", version, description: "A viewer's token may get. All else takes an operator's." },
    servers: [{ url: "." }],
    paths,
    components: {
      schemas: Object.fromEntries(Object.entries(schemas).map(([id, schema]) => [id, bare(schema)])),
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}
