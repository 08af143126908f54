import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { GATEWAY, nameSchema } from '../../core/team/names.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { sendKeySubject, STREAMS } from '../subjects.js';
import { openSigned, type TeamContext } from '../connection/team-context.js';

const sendKeySchema = z.object({
  version: z.literal(FORMAT_VERSION),
  digest: z.string(),
  recipients: z.array(nameSchema),
  createdAt: z.iso.datetime(),
});
/** What the first call with an idempotency key asked for. Repeats finish that same message. */
export type SendKey = Omit<z.infer<typeof sendKeySchema>, 'version'>;

export class SendKeyStore {
  readonly #context: TeamContext;

  constructor(context: TeamContext) {
    this.#context = context;
  }

  /** Records the key's first use, or returns the earlier one. */
  async reserve(group: string, use: SendKey): Promise<SendKey | undefined> {
    const { connection, sign } = this.#context;
    const record = { version: FORMAT_VERSION, ...use };
    if (await connection.storeAfter(0, sendKeySubject(group), record, sign)) return undefined;
    const earlier = await this.find(group);
    if (earlier) return earlier;
    throw new PostriderError('unreachable', 'The record of that idempotency key cannot be read just now');
  }

  async find(group: string): Promise<SendKey | undefined> {
    const record = await this.#context.connection.readLast(STREAMS.receipts, sendKeySubject(group));
    return record && openSigned(this.#context, record, { signer: GATEWAY, schema: sendKeySchema });
  }
}
