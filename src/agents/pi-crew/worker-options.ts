// How pi-crew wants a worker run. These travel in a task's data, and the other host makes its own command line of them.
import { parseArgs } from 'node:util';
import { z } from 'zod';
import { messageOf, PostriderError } from '../../core/errors.js';

/** Within pi-crew's package. It reads the steers. */
export const EXTENSION = 'src/prompt/prompt-runtime.ts';
/** The task's attachments. */
export const [TASK_FILE, SYSTEM_FILE] = ['task.md', 'system.md'];

const word = z.string().regex(/^[^-@\0][^\0]*$/, 'must not be empty, or start with - or @');
const number = z.string().regex(/^\d+$/);
const pathWithin = z
  .string()
  .refine((path) => !/^\/|(^|\/)\.\.(\/|$)/.test(path), 'must be a path within its folder');

export const workerOptionsSchema = z.object({
  role: word,
  /** The top of the leader's work tree, which the task's text may name, and the worker's folder below it. */
  project: z.string(),
  folder: pathWithin,
  model: word.optional(),
  thinking: word.optional(),
  tools: word.optional(),
  excludedTools: word.optional(),
  noTools: z.boolean().optional(),
  noSession: z.boolean().optional(),
  noSkills: z.boolean().optional(),
  skills: z.array(z.object({ within: z.enum(['package', 'project']), path: pathWithin })),
  systemPrompt: z.enum(['replace', 'append']).optional(),
  inheritsContext: number.optional(),
  inheritsSkills: number.optional(),
  depth: number.optional(),
  maxDepth: number.optional(),
  maxOutput: number.optional(),
  /** The lines of the leader's steering file so far. */
  steers: z.array(z.string()),
});
export type WorkerOptions = z.infer<typeof workerOptionsSchema>;

const FLAGS = {
  model: 'model',
  thinking: 'thinking',
  noSession: 'no-session',
  noTools: 'no-tools',
  tools: 'tools',
  excludedTools: 'exclude-tools',
  noSkills: 'no-skills',
} as const;
const VARIABLES = {
  role: 'ROLE',
  inheritsContext: 'INHERIT_PROJECT_CONTEXT',
  inheritsSkills: 'INHERIT_SKILLS',
  depth: 'DEPTH',
  maxDepth: 'MAX_DEPTH',
  maxOutput: 'MAX_OUTPUT',
} as const;
const entriesOf = <Key extends string, Value>(table: Record<Key, Value>) =>
  Object.entries(table) as [Key, Value][];

/** A flag that is not known is an error, since leaving it out might give the worker more than its role allows. */
function parse(args: string[]) {
  const [text, flag, texts] = [
    { type: 'string' },
    { type: 'boolean' },
    { type: 'string', multiple: true },
  ] as const;
  const options = {
    ...{
      mode: text,
      print: { ...flag, short: 'p' },
      model: text,
      thinking: text,
      tools: text,
      'exclude-tools': text,
    },
    ...{
      'no-session': flag,
      'no-tools': flag,
      'no-skills': flag,
      'no-extensions': flag,
      extension: text,
      skill: texts,
    },
    ...{ 'system-prompt': text, 'append-system-prompt': text },
  } as const;
  try {
    return parseArgs({ args, options, allowPositionals: true });
  } catch (cause) {
    const why = messageOf(cause).split('. ')[0] ?? '';
    throw new PostriderError(
      'invalid',
      `This pi-crew starts its workers in a way that Postrider does not know: ${why}`,
      { cause },
    );
  }
}

/** What the leader has asked for. `task` is a text, or `@` and a file. */
export function readInvocation(args: string[], env: NodeJS.ProcessEnv) {
  const { values, positionals } = parse(args);
  const appended = values['append-system-prompt'];
  const systemFile = appended ?? values['system-prompt'];
  const options = {
    ...Object.fromEntries(entriesOf(FLAGS).map(([key, flag]) => [key, values[flag]])),
    ...Object.fromEntries(entriesOf(VARIABLES).map(([key, name]) => [key, env[`PI_CREW_${name}`]])),
    systemPrompt: systemFile && (appended ? 'append' : 'replace'),
  };
  return {
    options,
    systemFile,
    task: positionals.join(' '),
    skills: values.skill ?? [],
    extension: values.extension ?? '',
  };
}

export function flagsFor(options: WorkerOptions): string[] {
  return entriesOf(FLAGS).flatMap(([key, flag]) => {
    const value = options[key];
    return value ? [`--${flag}`, ...(value === true ? [] : [value])] : [];
  });
}

/** pi-crew sets each under an older name too. */
export function variablesFor(options: WorkerOptions): NodeJS.ProcessEnv {
  const variables = entriesOf(VARIABLES).flatMap(([key, name]) =>
    ['PI_CREW', 'PI_TEAMS'].map((prefix) => [`${prefix}_${name}`, options[key]] as const),
  );
  return { ...Object.fromEntries(variables), PI_CREW_KIND: 'subagent' };
}
