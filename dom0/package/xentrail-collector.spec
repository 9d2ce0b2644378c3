# make-rpm defines the version and the maintainer, and gathers the files.
# XenServer 8 and XCP-ng 8 have rpm 4.11, which knows neither zstd nor weak or rich dependencies.
%define _binary_payload w9.gzdio
%define _binary_filedigest_algorithm 8
%define _build_id_links none
%define __os_install_post %{nil}

Name: xentrail-collector
Version: %{xentrail_version}
Release: 1
Summary: Whole-host tracing for Xen, with a drop-in for xentrace
Group: Applications/System
# The libraries are linked in.
License: BSD-2-Clause AND BSD-3-Clause AND LGPL-2.1-only AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND MIT AND Zlib AND bzip2-1.0.6
Packager: %{xentrail_maintainer}
AutoReqProv: no

%description
xentrail and its agent as static programs, for XenServer and XCP-ng. They record
Xen's trace buffers, keep a flight recorder for crashes, and say why a guest was
slow. The drop-in for xentrace is /usr/lib/xentrail/bin/xentrace, and Xen's own
stays as it is.

%install
cd %{_sourcedir}
install -D -s -t %{buildroot}/usr/bin xentrail xentrail-agent
install -D -s -t %{buildroot}/usr/lib/xentrail/bin xentrace
install -t %{buildroot}/usr/lib/xentrail keep-flight
install -D -m 644 -t %{buildroot}/usr/lib/systemd/system *.service
install -D -m 644 -t %{buildroot}/etc/xentrail agent.conf
install -D -m 644 -t %{buildroot}/usr/share/licenses/%{name} LICENSE
install -D -m 644 -t %{buildroot}/usr/share/man/man1 *.1
gzip -9n %{buildroot}/usr/share/man/man1/*.1
mkdir -p %{buildroot}/usr/lib/xentrail/man/man1 %{buildroot}/var/log/xentrail
ln -s ../../../../share/man/man1/xentrail-xentrace.1.gz \
	%{buildroot}/usr/lib/xentrail/man/man1/xentrace.1.gz

%files
%defattr(-,root,root,755)
/usr/bin/xentrail
/usr/bin/xentrail-agent
/usr/lib/xentrail
/usr/lib/systemd/system/*.service
%dir /etc/xentrail
%config(noreplace) /etc/xentrail/agent.conf
%dir %attr(700,root,root) /var/log/xentrail
%dir /usr/share/licenses/%{name}
%license /usr/share/licenses/%{name}/LICENSE
%doc /usr/share/man/man1/*.1.gz
