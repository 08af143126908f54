import { z } from 'zod';
import { DAY, parseDuration } from '../core/duration.js';
import { messageOf } from '../core/errors.js';

function parsedBy<T>(parse: (text: string) => T) {
  return z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
}

const duration = (fallback: string) =>
  parsedBy(parseDuration)
    .prefault(fallback)
    .pipe(z.number().min(10, 'must be 10ms or more').max(DAY, 'is too long'));
const pattern = parsedBy((text) => new RegExp(text, 'i'));

/** `relay.wake` in config.json. See docs/waking.md. */
export const wakeSettingsSchema = z
  .strictObject({
    /** Default: the server that `tmux` reaches from the relay's environment. */
    socket: z.string().min(1).optional(),
    busy: z.array(pattern).prefault(['esc to interrupt', 'working(\\.\\.\\.|…)', 'tokens used']),
    dialog: z
      .array(pattern)
      .prefault(['^\\W*\\[1\\]', '\\[1\\].*\\[2\\]', '[[(]y/n[\\])]', '[❯›] *\\d\\. ', 'esc to cancel']),
    /** What an input line starts with. */
    prompt: pattern.prefault('^[\\s│┃|]*[>❯›»](\\s|$)'),
    /** How many lines above the input, blank ones aside, count as near it. */
    nearLines: z.int().min(0).max(1000).default(6),
    /** Programs that are taken for agents, whatever they look like. */
    programs: z.array(z.string()).default([]),
    gap: duration('3s'),
    poll: duration('1s'),
    confirmWithin: duration('3s'),
    repeat: duration('30s'),
    repeatAtMost: duration('10m'),
    reportAfter: duration('1m'),
  })
  .prefault({});
export type WakeSettings = z.infer<typeof wakeSettingsSchema>;
