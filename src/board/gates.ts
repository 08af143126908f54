// Commands from the gateway's own settings that may refuse a completion or an idle notice.
import { formatDuration } from '../core/text/duration.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { KIB } from '../core/mail/limits.js';
import type { Roster } from '../core/team/roster.js';
import { type GateName, GATES } from '../core/vocabulary.js';
import { OutputTail } from '../platform/process/output-tail.js';
import { runInGroup } from '../platform/process/process-group.js';
import { gateFor, type GateSettings, type Settings } from '../config/settings.js';
import { Scope, within } from '../platform/async/abort.js';

/** The exit code by which a gate refuses. */
const EXIT_REFUSED = 2;

/** Resolves with the feedback if the gate refuses. */
export type Gate = (facts: Record<string, string>, signal: AbortSignal) => Promise<string | undefined>;

type Require = (team: string, gates: GateName[]) => Promise<void>;

export class Gates {
  readonly #settings: Settings['gates'];
  readonly #folder: string;
  readonly #require: Require | undefined;

  /** The commands run in `folder`. A gateway other than the hub's own needs `require`. */
  constructor(settings: Settings['gates'], folder: string, require?: Require) {
    this.#require = require;
    this.#settings = settings;
    this.#folder = folder;
  }

  /** Has the hub list this gateway's gates in the roster, so that they cannot be bypassed through another gateway. */
  async announce({ record: { team, gates } }: Roster): Promise<void> {
    const unlisted = GATES.filter((name) => gateFor(this.#settings, name, team) && !gates.includes(name));
    if (unlisted.length > 0) await this.#require?.(team, unlisted);
  }

  /** Undefined if the team has no such gate. Throws if it has one that this gateway lacks. */
  find(name: GateName, { record: { team, gates } }: Roster): Gate | undefined {
    const settings = gateFor(this.#settings, name, team);
    if (settings) {
      return async (facts, signal) => {
        const input = JSON.stringify({ hook_event_name: name, ...facts, team_name: team });
        const feedback = await run(name, settings, { input: `${input}\n`, cwd: this.#folder, signal });
        // A run that we cut short has decided nothing.
        if (signal.aborted)
          throw new PostriderError('unreachable', `The ${name} gate was interrupted: try again`);
        return feedback;
      };
    }
    if (!gates.includes(name)) return undefined;
    throw new PostriderError(
      'unsupported',
      `Team ${team} has a ${name} gate, and this gateway lacks it: set gates.${name} in its settings, or use another gateway`,
    );
  }
}

/** Resolves with the feedback, unless the command exits with 0. */
async function run(
  name: GateName,
  { command, timeout }: GateSettings,
  call: { input: string; cwd: string; signal: AbortSignal },
): Promise<string | undefined> {
  const stderr = new OutputTail(16 * KIB);
  const failure = (what: string): string => `The ${name} gate ${what}. ${stderr.text()}`.trim();
  try {
    const exit = await within(new Scope([call.signal], timeout), (signal) =>
      runInGroup({ ...call, command, killAfterMs: 1000, stderr: { keep: stderr.add }, signal }),
    );
    if (exit.wasStopped) return failure(`did not finish within ${formatDuration(timeout)}`);
    if (exit.code === 0) return undefined;
    if (exit.code === EXIT_REFUSED) return stderr.text().trim() || failure('refused, and gave no reason');
    return failure(
      exit.signal ? `crashed with ${exit.signal}` : `crashed with exit code ${String(exit.code)}`,
    );
  } catch (error) {
    return failure(`could not be started: ${messageOf(error)}`);
  }
}
