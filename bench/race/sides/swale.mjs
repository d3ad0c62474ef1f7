import { writeGraph } from "../../graphs.mjs";
import { installCrate } from "../peers.mjs";

export const swale = {
  title: "swale 0.3",
  durability: "in a folder as object store",
  sizes: { process: { chain: 25, fan: 100 } },
  open() {
    const program = installCrate("swale", "0.3.0");
    const prepare = (cwd, work) => ({
      command: [program, "run", writeGraph(cwd, work), "--store", "store", "--concurrency", "2"],
      ran: (stdout) => stdout.match(/: succeeded/g).length,
    });
    return { prepare };
  },
};
