// What to do next about an error, by its code.
import { codeOf, type ErrorCode, PostriderError } from '../errors.js';

const OURS: Record<ErrorCode, string> = {
  invalid: 'Correct that and try again; --help shows how the command is used',
  not_found: '"postrider status" shows the agents and queues, and "postrider task list" the tasks',
  already_exists: 'Choose another name or key; "postrider status" shows who holds each name',
  wrong_state: '"postrider status" and "postrider doctor" show how things stand',
  lease_lost: 'Stop working on the task; "postrider trace" with its id shows what became of it',
  unauthenticated:
    'Get a new token or invitation in the hub\'s home: "postrider token" or "postrider invite"',
  denied: '"postrider status" shows who holds each name, and "postrider team list" this home\'s teams',
  exhausted: "Try again later, or raise that limit in the hub's config.json",
  unreachable: '"postrider doctor" shows where the way to the hub is cut',
  cancelled: 'Run it again',
  unsupported: 'Use the same release of Postrider everywhere; "postrider status" shows each host\'s',
  internal:
    'Run "postrider doctor", and read the hub\'s log. If that explains nothing, report it as a fault in Postrider',
};

const BY_REASON: Record<string, string> = {
  limited_token: 'Use a token that may do this; the hub\'s home issues them with "postrider token"',
  task_token:
    'A runner gives its command this token. For more, set POSTRIDER_TOKEN to another in the command',
  lease_over: OURS.lease_lost,
  not_its_agent:
    'Give --from an agent that this token or host holds; "postrider status" shows who holds each name',
  too_large: "Send less, or raise that limit in the hub's config.json",
};

const SYSTEM: [codes: string[], advice: string][] = [
  [['EACCES', 'EPERM'], 'Give this user access to that path, or run Postrider as its owner'],
  [['ENOSPC', 'EDQUOT'], 'Free some space on that disk'],
  [['EMFILE', 'ENFILE'], 'Raise the limit on open files (ulimit -n)'],
  [
    ['ENOENT', 'ENOTDIR', 'EISDIR', 'EEXIST', 'ELOOP', 'ENAMETOOLONG', 'EIO'],
    'Check that path, and that its disk is attached',
  ],
  [['EROFS'], 'Make that disk writable, or use another'],
  [['EPIPE'], 'Whatever was reading the output has ended: run it again with a reader that stays'],
];

export function adviceOn(error: unknown): string {
  const code = codeOf(error) ?? '';
  const reason = error instanceof PostriderError ? error.reason : undefined;
  const byReason = new Map(Object.entries(BY_REASON)).get(reason ?? '');
  const bySystemCode = SYSTEM.find(([codes]) => codes.includes(code))?.[1];
  return byReason ?? bySystemCode ?? new Map(Object.entries(OURS)).get(code) ?? OURS.internal;
}
