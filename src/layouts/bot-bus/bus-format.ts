// What is inside the bus's files, and the prompt that a bot gets for one.
import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { assertDepth, isObject, membersOf, objectText, parseJson } from '../../core/text/json-text.js';
import { assertMessageSize, type Limits } from '../../core/mail/limits.js';
import { type Content, type Mail, replyToSchema } from '../../core/mail/message.js';
import { isName, nameSchema, POSTMASTER } from '../../core/team/names.js';
import { quoted } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';
import { withKnownNames } from '../../core/mail/written-fields.js';
import { readRegularFile } from '../../platform/fs/confined-files.js';
import { decodeText } from '../../platform/fs/decode-text.js';
import { isLeftover } from '../kit/leftovers.js';
import { textWithFields } from '../kit/incoming/message-text.js';

export const LAYOUT_NAME = 'bot-bus';

// `ts` is never read, so each of its forms travels as it was written. Nor is `to`: the folder says who gets the file.
const fieldsSchema = z.object({
  // Both end up in the reply hint, which a bot pastes into a shell.
  id: z.string().refine(isName, 'must be letters, digits, "_", "-" and single dots'),
  from: nameSchema,
  content: z.string(),
  reply_to: replyToSchema.nullish(),
});

const KEYS = [...Object.keys(fieldsSchema.shape), 'to', 'ts'];
const WORD_KEYS = ['id', 'from', 'reply_to'];

/** `name` and `text` are in a form that any drain reads. */
export interface BusFile extends z.infer<typeof fieldsSchema> {
  name: string;
  text: string;
}

const isFileName = (name: string): boolean => name.endsWith('.msg') && isName(name) && !isLeftover(name);

/** As a string with no spaces around it. An id that was written as a number keeps every digit. */
function asWord(json: string): string {
  if (/^\d+$/.test(json)) return `"${json}"`;
  const value: unknown = JSON.parse(json);
  return typeof value === 'string' && value !== value.trim() ? JSON.stringify(value.trim()) : json;
}

/** A file whose name could not travel, such as `my note.MSG`, is named after its id. */
export function busFile(name: string, written: string): BusFile {
  if (!isObject(parseJson(written, 'The file')))
    throw new PostriderError('invalid', 'The file must hold one JSON object');
  const members = membersOf(written);
  const clean = withKnownNames(members, KEYS, 'The file').map(
    ([key, json]) => [key, WORD_KEYS.includes(key) ? asWord(json) : json] as const,
  );
  // The text stays exactly as it was written, if a drain can read it as it is.
  const isSame = clean.every(([key, json], at) => key === members[at]?.[0] && json === members[at][1]);
  const text = isSame ? written : `${objectText(clean)}\n`;
  const own = objectText(clean.filter(([key]) => KEYS.includes(key)));
  const fields = validate(fieldsSchema, JSON.parse(own), 'The file');
  const byId = `${fields.id.slice(0, 100).replaceAll('.', '-')}.msg`;
  return { ...fields, name: isFileName(name) ? name : byId, text };
}

export function readBusFile(path: string, name: string, limits?: Limits): BusFile {
  const bytes = readRegularFile(path, ({ size }) => limits && assertMessageSize(size, limits));
  const text = decodeText(bytes, 'The file');
  if (limits) assertDepth(text, limits.jsonDepth, 1);
  return busFile(name, text);
}

/** Another bus gets the file itself, and everybody else its content. */
export function contentOf({ name, text, content }: BusFile): Content {
  return { body: content, native: { layout: LAYOUT_NAME, text: `${name}\n${text}` } };
}

/** The file that another bus sent, if it was one. Throws if that claims more than its message does. */
export function nativeFileIn({ from, content: { body, native } }: Mail): BusFile | undefined {
  if (native?.layout !== LAYOUT_NAME) return undefined;
  const [name = ''] = native.text.split('\n', 1);
  if (!isFileName(name))
    throw new PostriderError('invalid', `${quoted(name)} is not a name for a message file`);
  const file = busFile(name, native.text.slice(name.length + 1));
  if (file.from !== from)
    throw new PostriderError('invalid', `Its file does not say that it is from ${from}`);
  if (file.content !== body) throw new PostriderError('invalid', 'Its file does not hold its body');
  return file;
}

/** Mail from elsewhere, as send.sh would have written it. `arrival` is in microseconds, so names sort with the bus's own. */
export function translated(
  message: Mail,
  { to, arrival, replyTo }: { to: string; arrival: number; replyTo?: string },
): BusFile {
  const ts = `${arrival}000`.padStart(19, '0');
  const id = `${ts}-0-0`;
  const fields = { id, from: message.from, to, ts, content: textWithFields(message), reply_to: replyTo };
  return { ...fields, name: `${id}.msg`, text: `${JSON.stringify(fields)}\n` };
}

export function promptText({ id, from, content }: BusFile, bot: string): string {
  const hint =
    from === POSTMASTER
      ? '[This is a notice from the relay. Do not reply to it.]'
      : `[Reply via: send.sh ${bot} ${from} "your reply here" ${id}]`;
  return `[BOT-BUS] Message from ${from} (id: ${id}):\n\n${content}\n\n${hint}`;
}
