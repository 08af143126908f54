import { PostriderError } from '../core/errors.js';
import { quoted } from '../core/text.js';
import { botBusLayout } from './bot-bus/bot-bus-layout.js';
import { claudeTeamsLayout } from './claude-teams/claude-teams-layout.js';
import type { Layout } from './layout.js';
import { plainLayout } from './plain/plain-layout.js';
import { swarmforgeLayout } from './swarmforge/swarmforge-layout.js';

export const LAYOUTS: readonly Layout[] = [plainLayout, claudeTeamsLayout, swarmforgeLayout, botBusLayout];

export function layoutNamed(name: string): Layout {
  const layout = LAYOUTS.find((candidate) => candidate.name === name);
  if (layout) return layout;
  const known = LAYOUTS.map((candidate) => candidate.name).join(', ');
  throw new PostriderError('invalid', `There is no layout ${quoted(name)}. Layouts: ${known}`);
}

/** The layout that a folder looks like. */
export function layoutFor(folder: string): Layout {
  return LAYOUTS.find((layout) => layout.recognizes?.(folder)) ?? plainLayout;
}
