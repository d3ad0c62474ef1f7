import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { repository } from "../support/project.js";
import { pages, textOf } from "./pages.js";

const proseOf = (page) => textOf(page).replace(/^```.*?^```/gms, "");

const anchorsOf = (page) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const linksOf = (page) =>
  Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => ({
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));

test.each(pages)("each link of %s leads to a file, and to a heading in it", (page) => {
  const leads = ({ target, anchor }) =>
    existsSync(join(repository, target)) && (!anchor || anchorsOf(target).includes(anchor));
  expect(linksOf(page).filter((link) => !leads(link))).toEqual([]);
});

test("the manual's index lists every page", () => {
  const listed = linksOf("docs/README.md").map(({ target }) => target);
  expect(pages.filter((page) => !page.endsWith("README.md") && !listed.includes(page))).toEqual([]);
});
