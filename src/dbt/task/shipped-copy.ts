// Refuses to write data into a copy of shipped files, since the next publish abandons that copy.
import { existsSync } from "node:fs";
import { isWithin } from "../../core/staleness/file-names.js";
import { realPathOf } from "../../platform/folders.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { Resource } from "../project/manifest.js";
import { isFilePath, type Profile } from "../project/profile.js";

function refuseWithin(copy: string, paths: readonly string[], subject: string, wayOut: string): void {
  const path = paths.find((each) => isFilePath(each) && isWithin(realPathOf(copy), realPathOf(each)));
  if (path === undefined) return;
  const move = path !== "." && existsSync(path) ? `, and move ${realPathOf(path)} there` : "";
  throw new UserError(
    `${subject} ${quote(path)} lies in a copy of the shipped files, which the next publish abandons; ${wayOut}${move}`,
  );
}

export function checkDatabases(copy: string, { databases }: Profile): void {
  refuseWithin(copy, databases, "the warehouse", 'give the profile an absolute "path"');
}

/** Checks the files in which dbt-duckdb keeps the rows of external models. */
export function checkExternal(copy: string, { externalRoot }: Profile, models: readonly Resource[]): void {
  for (const { unique_id, config } of models.filter((each) => each.config?.materialized === "external")) {
    const wayOut = 'give the model an absolute "location", or the profile an absolute "external_root"';
    refuseWithin(copy, [config?.location ?? externalRoot], `the file of ${unique_id} in`, wayOut);
  }
}
