import { Command } from "commander";
import { graphSchemaText } from "../../definition/schema/graph-schema.js";
import { defineCommand } from "../command.js";
import { terminal } from "../output/terminal.js";

export default defineCommand({
  examples: ["> graph.schema.json"],
  usage: () => new Command(),
  run: async () => terminal.print(graphSchemaText()),
});
