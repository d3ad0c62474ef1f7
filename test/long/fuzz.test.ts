import { fuzz } from "../fuzz/topics.js";

fuzz({ seed: 2, effort: 20 });
