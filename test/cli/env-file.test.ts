import { expect, test } from "vitest";
import { loadEnvFiles, readEnvFile } from "../../src/cli/env-file.js";
import { Project, sh } from "../support/project.js";

test.each([
  ["  export A = two words  # why", "two words"],
  ["A=p#ss=$B", "p#ss=$B"],
  ["A=#fff", "#fff"],
  ["A= # none", ""],
  ["A=it's", "it's"],
  [String.raw`A='a #b\n' # why`, String.raw`a #b\n`],
  [String.raw`A="\"a\"\n\\n C:\data"`, '"a"\n\\n C:\\data'],
  ['# why\n\nA="one\nB=two"\n', "one\nB=two"],
  ["A=1\nA=2", "2"],
])("%j", (text, value) => {
  expect([...new Map(readEnvFile(".env", Buffer.from(text)))]).toEqual([["A", value]]);
});

test.each([
  ["A=1\n\nhunter2", ".env:3: write NAME=VALUE, or start a comment with #"],
  ['A="hunter2\nB=2', ".env:1: the value of A must end with the quote that it starts with"],
  ["A='hunter'2", ".env:1: the value of A must end with the quote that it starts with"],
  ["A=hunter\0", ".env:1: the value of A holds a NUL character, which no variable can"],
  [Buffer.from("A=1\nB=hünter2", "latin1"), ".env:2: the file is not UTF-8 text; save it as UTF-8"],
  [Buffer.from("A=hunter2", "utf16le"), ".env looks like UTF-16 without a byte order mark; save it as UTF-8"],
])("%j is refused", (text, message) => {
  expect(() => readEnvFile(".env", Buffer.from(text))).toThrow(expect.objectContaining({ message }));
});

test("the line of an invalid byte is not printed, since it may hold a secret", async () => {
  const project = new Project();
  project.write("a.env", Buffer.from("PASSWORD=hunter2é\n", "latin1"));
  const { exit, stderr } = await project.freshet("--env-file a.env status");
  expect([exit, stderr.includes("a.env:1"), stderr.includes("hunter2")]).toEqual([1, true, false]);
});

test("a password in .env is masked as a shell reads it, and as Node does", async () => {
  const read = `node --env-file=.env -p process.env.DB_PASSWORD; . ./.env; echo "$DB_PASSWORD"`;
  const project = new Project([sh("a", read, { params: { stdout: "log" } })]);
  project.write(".env", "DB_PASSWORD=ZqXj1head#ZqXj2tail\n");
  await project.run();
  expect((await project.freshet("logs g none a")).stdout).toBe("***\n***\n");
});

test("a missing file is an error", () => {
  expect(() => loadEnvFiles([new Project().path("gone")], {})).toThrow(/gone: there is no such file/);
});

test("variables reach the command, templates and tasks; later files win, and the environment over all", async () => {
  const command = `echo "$PLAIN_TOKEN" >&2; echo "$FIRST {{ env.BOTH }} $REAL $HASH" > seen`;
  const project = new Project([sh("a", command)]);
  project.write("a.env", "\ufeffFIRST=é\r\nBOTH=a\r\nREAL=a\r\nFRESHET_STORE=named\r\nHASH=x#y\r\n");
  project.write("b.env", Buffer.from("\ufeffBOTH=b\r\nPLAIN_TOKEN=hunter2hunter2\r\n", "utf16le"));
  const env = { REAL: "real", FRESHET_STORE: undefined };
  expect(await project.freshet("--env-file a.env run graph.toml --env-file=b.env", { env })).toMatchObject({ exit: 0 });
  expect([project.read("seen"), project.has("named")]).toEqual(["é b real x#y\n", true]);
  expect((await project.freshet("logs g none a --env-file a.env", { env })).stdout).toBe("***\n");
});
