# make-rpm defines the version and the maintainer, and gathers the files.
# XenServer 8 and XCP-ng 8 have rpm 4.11, which knows neither zstd nor weak or rich dependencies.
%define _binary_payload w9.gzdio
%define _binary_filedigest_algorithm 8
%define _build_id_links none
%define __os_install_post %{nil}

Name: xentrail-collector
Version: %{xentrail_version}
Release: 1
Summary: Collector of Xen's trace buffers, a drop-in for xentrace
Group: Applications/System
# The C library and Xen's libraries are linked in.
License: BSD-2-Clause AND LGPL-2.1-only AND LGPL-2.1-or-later
Packager: %{xentrail_maintainer}
AutoReqProv: no

%description
xentrail's collector as one static program, for XenServer and XCP-ng. It counts
every record that is lost, and keeps a flight recorder for crashes. It is
/usr/lib/xentrail/bin/xentrace, and leaves Xen's own xentrace as it is.

%install
cd %{_sourcedir}
install -D -s xentrace %{buildroot}/usr/lib/xentrail/bin/xentrace
install -D -m 644 LICENSE %{buildroot}/usr/share/licenses/%{name}/LICENSE
mkdir -p %{buildroot}/usr/share/man/man1 %{buildroot}/usr/lib/xentrail/man/man1
gzip -9n <xentrace.1 >%{buildroot}/usr/share/man/man1/xentrail-xentrace.1.gz
ln -s ../../../../share/man/man1/xentrail-xentrace.1.gz \
	%{buildroot}/usr/lib/xentrail/man/man1/xentrace.1.gz

%files
%defattr(-,root,root,755)
/usr/lib/xentrail
%dir /usr/share/licenses/%{name}
%license /usr/share/licenses/%{name}/LICENSE
%doc /usr/share/man/man1/xentrail-xentrace.1.gz
