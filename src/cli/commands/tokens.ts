import { createToken, hasTokens, listTokens, revokeToken, type TokenStatus } from "../../control/tokens.js";
import type { TokenRole } from "../../model/records.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport } from "../table.js";
import { terminal } from "../terminal.js";

const columns: Column<TokenStatus>[] = [
  { title: "ID", cell: (row) => row.id },
  { title: "NAME", cell: (row) => row.name },
  { title: "ROLE", cell: (row) => row.role },
  { title: "CREATED", cell: (row) => row.created_at },
  { title: "BY", cell: (row) => row.by },
];

/** The token is alone on stdout, for `$(…)`. */
export function createCommand(name: string | undefined, options: StoreOptions & { role: TokenRole }): Promise<Exit> {
  return withStore(options, true, async (control) => {
    const isFirst = !(await hasTokens(control));
    const made = await createToken(control, options.role, name);
    if (options.json) terminal.json(made);
    else terminal.print(made.token);
    terminal.note(`that is the ${made.role} token ${made.name}; it is not stored, so keep it now`);
    if (isFirst) terminal.note("from now on the page and the API ask everyone for a token");
    return 0;
  });
}

export function listCommand(options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    printReport(options, columns, await listTokens(control));
    return 0;
  });
}

export function revokeCommand(which: string, options: StoreOptions): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const token = await revokeToken(control, which);
    if (options.json) terminal.json({ ...token, revoked: true });
    else terminal.print(`${token.name}: revoked`);
    if (!(await hasTokens(control)))
      terminal.note("that was the last: a server on loopback now asks for no token, and any other refuses everyone");
    return 0;
  });
}
