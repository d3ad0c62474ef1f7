import type * as z from "zod";
import type * as shapes from "../../../src/http/shapes.js";

/** The API's answers, by the names that its OpenAPI document gives them. */
export type Api = { [Name in keyof typeof shapes]: z.output<(typeof shapes)[Name]> };

export interface RunName {
  readonly graph: string;
  readonly partition: string;
}
