// Builds the OpenAPI document from the routes' declarations and the response schemas that the build generated.
import { createRequire } from "node:module";
import * as z from "zod";
import type { Route } from "./route.js";

const refTo = (name: string): object => ({ $ref: `#/components/schemas/${name}` });

function inputSchema(type: z.core.$ZodType): object {
  const { $schema, ...schema } = z.toJSONSchema(type, { io: "input" });
  return schema;
}

const pathHelp: Readonly<Record<string, string>> = {
  partition: "A partition such as 20260915 or 2026-09-15, TIME=KEY, none or latest",
  state: "The State's name, as module.state",
};

function operationOf({ id, path, summary, role, query = {}, body, response }: Route): object {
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
  const content = response.includes("/")
    ? { [response]: { schema: {} } }
    : { "application/json": { schema: refTo(response) } };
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
      200: { description: "Success", content },
      default: {
        description: "An error, in the format of RFC 9457",
        content: { "application/problem+json": { schema: refTo("Problem") } },
      },
    },
  };
}

export function openApiDocument(routes: readonly Route[], version: string): object {
  const paths: Record<string, object> = {};
  for (const route of routes) paths[route.path] = { ...paths[route.path], [route.method]: operationOf(route) };
  return {
    openapi: "3.1.0",
    info: {
      title: "freshet",
      version,
      description: "GET routes need a viewer's token. The others need an operator's.",
    },
    servers: [{ url: "." }],
    paths,
    components: {
      schemas: createRequire(import.meta.url)("#response-schemas"),
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}
