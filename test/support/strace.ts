import { installWithApt } from "../../scripts/apt.mjs";
import { findProgram } from "../../scripts/programs.mjs";

if (!findProgram("strace")) installWithApt("strace");
/** Under CI a missing strace is a failure. */
export const hasStrace = Boolean(findProgram("strace") || process.env.CI);
