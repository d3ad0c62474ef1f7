import type * as z from "zod";
import type * as shapes from "../../../src/http/shapes.js";

/** The API's response types, by their names in the OpenAPI document. */
export type Api = { [Name in keyof typeof shapes]: z.output<(typeof shapes)[Name]> };

export interface RunName {
  readonly graph: string;
  readonly partition: string;
}
