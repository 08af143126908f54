import { z } from 'zod';
import { DAY, MINUTE } from '../core/text/duration.js';
import { writtenList, writtenNames, writtenNumber } from '../core/mail/written-fields.js';
import { duration, parsedBy, section } from './setting-values.js';

const interval = (fallback: string) => duration(fallback, 10, DAY);
const pattern = parsedBy((text) => new RegExp(text, 'i'));
const patterns = writtenList(z.array(pattern));

/** `relay.wake` in config.json. See docs/waking.md. */
export const wakeSettingsSchema = section({
  /** Default: the server that `tmux` reaches from the relay's environment. */
  socket: z.string().min(1).optional(),
  /** These three replace what src/tmux knows of the common agents. */
  busy: patterns.optional(),
  dialog: patterns.optional(),
  /** What an input line starts with. */
  prompt: pattern.optional(),
  /** How many lines above the input, blank ones aside, count as near it. */
  nearLines: writtenNumber(z.int().min(0).max(1000)).default(6),
  /** Programs that are taken for agents, whatever they look like. */
  programs: writtenNames(z.array(z.string())).default([]),
  /** A spinner or a timer moves at least once a second. */
  stillFor: duration('1500ms', 0, MINUTE),
  gap: interval('3s'),
  poll: interval('1s'),
  confirmWithin: interval('3s'),
  repeat: interval('30s'),
  repeatAtMost: interval('10m'),
  reportAfter: interval('1m'),
}).prefault({});
export type WakeSettings = z.infer<typeof wakeSettingsSchema>;
