// The pages, in the order of the navigation. On a phone the first three are always in view, and the rest are
// under More. `draw` takes { me, pending, argument, query, signal }, and `signal` ends when the page is left.

import { approvalsPage } from "./approvals/approvals.js";
import { chatPage } from "./chat/chat.js";
import { auditPage } from "./pages/audit.js";
import { freezesPage } from "./pages/freezes.js";
import { healthPage } from "./pages/health.js";
import { historyPage } from "./pages/history.js";
import { jobsPage } from "./pages/jobs.js";
import { onCallPage } from "./pages/on_call.js";
import { plansPage } from "./pages/plans.js";
import { policyPage } from "./pages/policy.js";
import { turnsPage } from "./pages/turns.js";
import { usagePage } from "./pages/usage.js";

export const PAGES = [
  { name: "Chat", draw: chatPage, needs: "can_chat", icon: "M4 5h16v11H10l-4 4v-4H4z" },
  { name: "Approvals", draw: approvalsPage, icon: "M4 4h16v16H4zM8 12l3 3 5-6" },
  { name: "Turns", draw: turnsPage, icon: "M4 6h8M8 12h9M13 18h7" },
  { name: "Plans", draw: plansPage, icon: "M4 6h2M10 6h10M4 12h2M10 12h10M4 18h2M10 18h10" },
  { name: "Jobs", draw: jobsPage, icon: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2" },
  { name: "History", draw: historyPage, icon: "M10 4a6 6 0 100 12 6 6 0 000-12zM15 15l5 5" },
  { name: "On call", draw: onCallPage, icon: "M6 17v-6a6 6 0 0112 0v6M4 17h16M10 20h4" },
  { name: "Freezes", draw: freezesPage, icon: "M12 3v18M4 7.5l16 9M20 7.5l-16 9" },
  { name: "Policy", draw: policyPage, needs: "admin", icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z" },
  { name: "Audit", draw: auditPage, needs: "admin", icon: "M5 3h14v18H5zM9 8h6M9 12h6M9 16h3" },
  { name: "Usage", draw: usagePage, needs: "admin", icon: "M5 20v-7M12 20V4M19 20V9" },
  { name: "Health", draw: healthPage, needs: "admin", icon: "M3 12h4l3-7 4 14 3-7h4" },
].map((page) => ({ ...page, path: page.name.toLowerCase().replaceAll(" ", "-") }));
