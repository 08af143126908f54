import { readFileSync } from 'node:fs';
import type { ServedTeams } from '../gateway/served-teams.js';
import { hashOf } from '../identity/secrets.js';
import { packageFile } from '../config/environment.js';
import type { Routes } from './http-server.js';
import type { OverviewCache } from './overview.js';

const FILES = {
  '/': ['index.html', 'text/html; charset=utf-8'],
  '/page.js': ['page.js', 'text/javascript; charset=utf-8'],
  '/page.css': ['page.css', 'text/css; charset=utf-8'],
  '/icon.svg': ['icon.svg', 'image/svg+xml'],
} as const;

/**
 * The page holds no data. It takes the key from its link's fragment, which no browser sends, and shows it in a header.
 * A cookie would also go to every other port of this host.
 */
export function dashboardRoutes(teams: ServedTeams, cache: OverviewCache, key: string): Routes {
  const files = Object.entries(FILES).map(([path, [name, type]]): [string, Routes[string]] => [
    path,
    () => ({ type, body: readFileSync(packageFile(`dist/page/${name}`)) }),
  ]);
  return {
    ...Object.fromEntries(files),
    async '/page.json'({ headers: { authorization = '' } }, query) {
      if (hashOf(authorization) !== hashOf(`Bearer ${key}`))
        return {
          status: 401,
          body: 'Open the link that "postrider hub" printed. It is new at each start.\n',
        };
      const all = teams.all();
      const team = all.find((one) => one.team === query.get('team')) ?? all[0];
      const view = {
        teams: all.map((one) => one.team).sort(),
        overview: team && (await cache.overviewOf(team)),
      };
      return { type: 'application/json', body: JSON.stringify(view) };
    },
  };
}
