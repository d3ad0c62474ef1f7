import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { Router } from "wouter";
import { prefix, queries } from "./api/client.js";
import { App } from "./app.js";
import "./styles/index.css";

createRoot(document.getElementById("root") as HTMLElement).render(
  <QueryClientProvider client={queries}>
    <Router base={prefix}>
      <App />
    </Router>
  </QueryClientProvider>,
);
