// Loads the modules that the code imports on first use. Loading takes real time, which the virtual clock would run past.
import "../../src/core/renames/relabel.js";
import "../../src/definition/toml/parse.js";
import "../../src/engine/renamed-programs.js";
import "../../src/engine/sources/absent-source.js";
import "../../src/engine/sources/made-reader.js";
import "../../src/engine/worker/batch-attempt.js";
import "../../src/features/renames/assign-ids.js";
import "../../src/features/renames/graph-renames.js";
import "../../src/features/renames/suggestions.js";
import "../../src/storage/records/graph-naming.js";
import "../../src/storage/promotions/apply.js";
