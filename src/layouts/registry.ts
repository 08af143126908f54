import { PostriderError } from '../core/errors.js';
import { printable, quoted } from '../core/text/text.js';
import { botBusLayout } from './bot-bus/bot-bus-layout.js';
import { claudeTeamsLayout } from './claude-teams/claude-teams-layout.js';
import type { Layout } from './port/layout.js';
import { piCrewLayout } from './pi-crew/pi-crew-layout.js';
import { plainLayout } from './plain/plain-layout.js';
import { swarmforgeLayout } from './swarmforge/swarmforge-layout.js';

export const LAYOUTS: readonly Layout[] = [
  plainLayout,
  claudeTeamsLayout,
  swarmforgeLayout,
  piCrewLayout,
  botBusLayout,
];

/** The flags that the layouts add to `postrider mount`. */
export const MOUNT_FLAGS = LAYOUTS.flatMap(({ name, options }) =>
  (options?.flags ?? []).map((flag) => ({ ...flag, layout: name })),
);

export function layoutNamed(name: string): Layout {
  const layout = LAYOUTS.find((candidate) => candidate.name === name);
  if (layout) return layout;
  const known = LAYOUTS.map((candidate) => candidate.name).join(', ');
  throw new PostriderError('invalid', `There is no layout ${quoted(name)}. Layouts: ${known}`);
}

/** The layout that a folder looks like, and by which sign. With no sign it is plain. Throws if several layouts fit. */
export function detectLayout(folder: string): { layout: Layout; sign?: string } {
  const found = LAYOUTS.flatMap((layout) => {
    const sign = layout.recognizes(folder);
    return sign === undefined ? [] : { layout, sign: printable(sign) };
  });
  if (found.length <= 1) return found[0] ?? { layout: plainLayout };
  const candidates = found.map(({ layout, sign }) => `${layout.name} (by ${sign})`).join(', ');
  throw new PostriderError(
    'invalid',
    `${folder} fits several layouts: ${candidates}. Choose one with --layout`,
  );
}
