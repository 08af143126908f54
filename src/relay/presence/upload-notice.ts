import { SECOND } from '../../core/text/duration.js';
import { BULK_BYTES } from '../../core/monitoring/host-report.js';
import { type Mail, weightOf } from '../../core/mail/message.js';
import type { HostContext } from '../host-context.js';

const REPEAT_MS = 10 * SECOND;

/** Tells the gateways that a lot of mail is going up, ahead of that mail: on a slow link, answers to roll calls wait behind it. */
export class UploadNotice {
  readonly #link: HostContext['link'];
  readonly #timer: NodeJS.Timeout;
  /** Accepted since the last repeat. */
  #bytes = 0;

  constructor({ link }: HostContext, hasUnsent: () => boolean) {
    this.#link = link;
    const repeat = (): void => {
      this.#bytes = 0;
      if (link.session && hasUnsent()) link.session.presence.announceUpload();
    };
    link.prependListener('connect', repeat);
    this.#timer = setInterval(repeat, REPEAT_MS).unref();
  }

  onAccepted(message: Mail): void {
    if (this.#bytes >= BULK_BYTES) return;
    this.#bytes += weightOf(message) * (message.recipients?.length ?? 1);
    for (const { bytes } of message.attachments ?? []) this.#bytes += bytes;
    if (this.#bytes >= BULK_BYTES) this.#link.session?.presence.announceUpload();
  }

  stop(): void {
    clearInterval(this.#timer);
  }
}
