import { EventEmitter } from 'node:events';
import { DAY, MINUTE } from '../../core/text/duration.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Authority } from '../../identity/nats-keys.js';
import type { Pin } from '../../identity/pin.js';
import { Loop } from '../../platform/async/loop.js';
import type { ServerCertificate } from '../../platform/net/tls-server.js';
import type { HubNetwork } from './network.js';
import { assertPinFits, readOperatorCertificate } from './operator-certificate.js';

const WARN_WITHIN_MS = 14 * DAY;

export interface CertificateOptions {
  authority: Authority;
  network: HubNetwork;
  /** What clients expect. A certificate that does not fit it is never shown. */
  pin: Pin;
  lifeMs: number;
  log: Logger;
}

/** Issues this process a certificate of the hub's own CA, again when half its life is over, and follows the operator's. */
export class Certificates extends EventEmitter<{ renewed: [] }> implements ServerCertificate {
  /** What hubs show each other. */
  ownPem = '';
  readonly #options: CertificateOptions;
  readonly #loop: Loop;
  #operatorPem: string | undefined;
  #renewAtMs = 0;
  #warnAtMs = 0;

  static async start(options: CertificateOptions): Promise<Certificates> {
    const certificates = new Certificates(options);
    await certificates.#check();
    if (certificates.#operatorPem === undefined) await assertPinFits(certificates.ownPem, options.pin);
    certificates.#loop.wake();
    return certificates;
  }

  private constructor(options: CertificateOptions) {
    super();
    this.#options = options;
    const everyMs = Math.min(options.lifeMs / 10, MINUTE);
    this.#loop = new Loop({
      job: 'renew the certificate',
      log: options.log,
      run: () => this.#check(),
      everyMs,
    });
  }

  get pem(): string {
    return this.#operatorPem ?? this.ownPem;
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #check(): Promise<void> {
    const { authority, network, pin, lifeMs, log } = this.#options;
    // By the wall clock, which is what clients go by, and which runs on while this machine sleeps.
    if (Date.now() >= this.#renewAtMs) {
      const { issue } = await import('../../identity/authority.js');
      this.ownPem = await issue(authority, network.hosts, lifeMs);
      this.#renewAtMs = Date.now() + lifeMs / 2;
      this.emit('renewed');
    }
    const given = readOperatorCertificate(network);
    if (!given) return;
    if (given.pem !== this.#operatorPem) {
      await assertPinFits(given.pem, pin);
      this.#operatorPem = given.pem;
      this.emit('renewed');
    }
    if (Date.parse(given.leaf.validTo) - Date.now() >= WARN_WITHIN_MS) {
      log.problems.delete(this);
      return;
    }
    log.problems.set(this, {
      code: 'certificate_expiring',
      subject: network.record.tlsCert ?? '',
      text: `The hub's certificate ends on ${given.leaf.validTo}, and nobody can connect after that`,
      fix: 'Replace the files of --tls-cert and --tls-key. The hub takes them up by itself',
    });
    if (Date.now() >= this.#warnAtMs) {
      this.#warnAtMs = Date.now() + DAY;
      log.warn(
        { file: network.record.tlsCert, expires: given.leaf.validTo },
        'The certificate expires soon: replace its files',
      );
    }
  }
}
