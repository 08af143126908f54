// What `postrider up` keeps in a home.
import { join } from 'node:path';
import { z } from 'zod';
import { CacheFile, JsonFile } from '../config/json-file.js';
import { FORMAT_VERSION } from '../core/validate.js';

export const PARTS = ['hub', 'relay'] as const;
export type Part = (typeof PARTS)[number];

const version = z.literal(FORMAT_VERSION);

const planSchema = z.object({
  version,
  /** New at each start by `up`, which tells its supervisor's state from an earlier one's. */
  id: z.string(),
  manager: z.enum(['systemd', 'launchd', 'background']),
  /** A digest of the build and the settings. When that changes, `up` starts them again. */
  fingerprint: z.string(),
  /** What a service manager would not pass on. A proxy's password may be among it. */
  environment: z.record(z.string(), z.string()),
  /** Unset in a home with no hub. `once` is dropped when the hub has started and remembers it. */
  hub: z
    .object({ flags: z.array(z.string()), once: z.array(z.string()), input: z.string().optional() })
    .optional(),
});
export type Plan = z.infer<typeof planSchema>;

const partSchema = z.discriminatedUnion('state', [
  /** `line` is the one that it prints with `--json`. */
  z.object({ state: z.literal('ready'), pid: z.int(), line: z.record(z.string(), z.unknown()) }),
  z.object({ state: z.literal('failed'), exitCode: z.int(), text: z.string() }),
]);
export type PartState = z.infer<typeof partSchema>;

const stateSchema = z.object({
  version,
  id: z.string(),
  pid: z.int(),
  parts: z.partialRecord(z.enum(PARTS), partSchema),
});
export type ServiceState = z.infer<typeof stateSchema>;

export class ServiceHome {
  readonly home: string;
  /** Written by `up`, and removed by `down`. */
  readonly plan: JsonFile<Plan>;
  /** Written by the supervisor. */
  readonly state: JsonFile<ServiceState>;
  readonly logPath: string;

  constructor(home: string) {
    this.home = home;
    this.plan = new CacheFile(join(home, 'service', 'plan.json'), planSchema);
    this.state = new CacheFile(join(home, 'service', 'state.json'), stateSchema);
    this.logPath = join(home, 'service', 'log.jsonl');
  }

  /** Each is named after the command that holds it. */
  lockOf(command: Part | 'supervise' | 'up'): string {
    return join(this.home, 'locks', command);
  }
}
