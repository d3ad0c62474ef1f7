// Bundles and runs the simulation. test/simulation/main.ts has the flags.
import { pathToFileURL } from "node:url";
import { bundleSimulation } from "./simulation-bundle.mjs";

process.argv[1] = await bundleSimulation();
await import(pathToFileURL(process.argv[1]));
