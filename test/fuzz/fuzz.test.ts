import { fuzz } from "./topics.js";

fuzz({ seed: 1, effort: 1 });
