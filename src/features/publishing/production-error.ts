import { UserError } from "../../util/errors.js";

/** A command for development would change what production has published. */
export class ProductionError extends UserError {}
