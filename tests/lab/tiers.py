"""Traffic on the lab's network, from lab-tier or from nginx and curl, and delays to plant in it."""

import contextlib
from collections.abc import Iterator

from xenlab import Guest, Job, Machine, Network

Domain = Guest | Machine

SLOW_TIMEOUT = 400.0
HOG_MS = 400

PAGES, PAGE_LINES = 48, 85

# With such small buffers a page is many writes and reads, and yet few packets.
NGINX_SETTINGS = """
user root root; daemon off; master_process off; pid nginx.pid; error_log stderr notice;
events {}
http {
    access_log off; root pages;
    output_buffers 1 3; postpone_output 0; tcp_nodelay off;
    proxy_buffering off; proxy_buffer_size 512;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server { listen 80; location / { %s } }
}
"""


def serve(domain: Domain, port: int, options: str = "") -> Job:
    job = domain.start(f"lab-tier -l {port} {options}")
    job.expect("listening")
    return job


def ask(domain: Domain, address: str, port: int, options: str = "") -> None:
    domain.run(f"lab-tier {options} {address} {port}", timeout=SLOW_TIMEOUT)


@contextlib.contextmanager
def nginx(guest: Guest, upstream: str = "") -> Iterator[None]:
    """It passes requests on to the address `upstream`, or else serves pages of serial numbers."""
    action = f"proxy_pass http://{upstream};" if upstream else ""
    if not upstream:
        guest.run(f"mkdir -p pages; awk 'BEGIN {{ for (n = 0; n < {PAGES * PAGE_LINES}; n++) "
                  f"""printf "%07d\\n", n >("pages/" int(n / {PAGE_LINES})) }}'""")
    job = guest.start("mkdir -p /etc; echo root:x:0:0::/: >/etc/passwd; "
                      "echo root:x:0: >/etc/group; "
                      f"echo '{NGINX_SETTINGS % action}' >nginx.conf; "
                      "exec nginx -e stderr -p $PWD -c nginx.conf")
    job.expect("getrlimit")
    try:
        yield
    finally:
        guest.run("kill $(cat nginx.pid)")
        job.wait()


@contextlib.contextmanager
def browsing(network: Network, web: Guest, db: Guest) -> Iterator[None]:
    """web asks nginx in db for the head of a page, again and again."""
    with nginx(db):
        job = web.start("echo $$ >curl.pid; exec curl -sSI --rate 10/s "
                        f"'http://{network.ipv4('db')}/0?[1-100000]'")
        job.expect("200 OK")
        try:
            yield
        finally:
            web.run("kill $(cat curl.pid)")
            job.wait()


@contextlib.contextmanager
def hogged(host: Machine, victim: Guest, hog: Guest) -> Iterator[None]:
    """The two share CPU 1, where the hog is not preempted for HOG_MS. All others have CPU 0."""
    domids = [row.split()[1] for row in host.run("xl list").out.splitlines()[1:]]
    sharers = {str(victim.domid), str(hog.domid)}
    host.run("; ".join(f"xl vcpu-pin {domid} all {int(domid in sharers)}" for domid in domids))
    host.run(f"xl sched-credit2 -s -r {HOG_MS * 1000}")
    try:
        hog.load("spin")
        yield
    finally:
        hog.load()
        host.run("xl sched-credit2 -s -r 1000; "
                 + "; ".join(f"xl vcpu-pin {domid} all all" for domid in domids))
