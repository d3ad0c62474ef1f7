export type { RunName } from "../../../src/core/records/records.js";
/** The API's response types, by their names in the OpenAPI document. */
export type { Responses as Api } from "../../../src/http/responses.js";
