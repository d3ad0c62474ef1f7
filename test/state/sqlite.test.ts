import { stateConformance } from "./conformance.js";
import { sqliteSite } from "./sites.js";

stateConformance(sqliteSite);
