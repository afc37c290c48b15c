// What Grafana's libraries expect of a browser when they are loaded. Import this before them.

import "global-jsdom/register";

Object.assign(globalThis, { IntersectionObserver: Object });
Object.assign(window, { grafanaBootData: { settings: {}, user: {}, navTree: [] } });
