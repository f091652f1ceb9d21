# A base folder for Debian's Tomcat, with one web application.
TOMCAT_BASE := $(BUILD)/workloads/tomcat
TOMCAT_WEB_INF := $(TOMCAT_BASE)/webapps/ROOT/WEB-INF
SERVLET_API := $(wildcard /usr/share/tomcat10/lib/servlet-api.jar)

workloads: $(if $(SERVLET_API),$(TOMCAT_WEB_INF)/classes/com/shop/Store.class)

$(TOMCAT_WEB_INF)/classes/com/shop/Store.class: \
		$(addprefix tests/workloads/tomcat/,Store.java Checkout.java server.xml web.xml)
	install -D -m 644 $(<D)/server.xml $(TOMCAT_BASE)/conf/server.xml
	install -D -m 644 $(<D)/web.xml $(TOMCAT_WEB_INF)/web.xml
	javac --release 17 -cp $(SERVLET_API) -d $(TOMCAT_WEB_INF)/classes $(filter %.java,$^)
